"""A safety net for changes to the engine: record what one build finds, and compare another with it.

`record` runs a build through its command line on stories, recall cases and replayed commits, and appends one line a
case to OUT. Run again, it goes on where it stopped and retries what failed, so give each build a folder of its own.
`compare` lists what differs on the cases that both folders hold. It exits 1 if a finding is lost or a review broke.
"""

import argparse
import ast
import json
import os
import re
import shutil
import subprocess
import sys
import tempfile
import time
import tomllib
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator
from functools import partial
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple

from benchmarks.clones import add_clones, clone_of
from benchmarks.measuring import cost_of

HERE = Path(__file__).parent
PARTS = ("stories", "recall", "replay")
CASES = [HERE / f"{name}.jsonl" for name in ("history", "held-out", "more-history")]
# The commits of the precision replay, pinned so that no build's idea of a test file can change the selection.
REPLAYED = HERE / "replayed.jsonl"
LABELS = HERE / "labels.jsonl"
SLACK = 2
KINDRED = (
    {
        "silent-skip",
        "always-skipped",
        "skip-as-pass",
        "never-run",
        "exit-code-only",
        "lost-exit-status",
        "vacuous-check",
    },
    {"wall-clock-overrun", "stale-timeout-math", "timeout-inversion", "unchecked-budget-input", "unbounded-launch"},
)
KEPT_FIELDS = ("rule", "path", "line", "severity", "fingerprint", "message")
KINDS = ("same", "lost", "gained", "new fingerprint", "now a note", "now a finding")
# An alarm outlives exec, and ends a review that hangs.
LAUNCH = "import os, signal, sys; signal.alarm(600); os.execv(sys.argv[1], sys.argv[1:])"
GIT_ENV = {"GIT_CONFIG_GLOBAL": os.devnull} | {
    f"GIT_{who}_{what}": value
    for who in ("AUTHOR", "COMMITTER")
    for what, value in (("NAME", "bench"), ("EMAIL", "bench@example.invalid"), ("DATE", "2026-01-01T00:00:00Z"))
}
Json = dict[str, Any]
Jobs = Iterator[tuple[str, Callable[[], Json]]]
"""Each case's name, and a function that reviews it and is good until the next case is drawn."""


def git(repo: Path, *arguments: str) -> str:
    done = subprocess.run(["git", "-C", repo, *arguments], env=os.environ | GIT_ENV, check=True, capture_output=True)
    return done.stdout.decode(errors="replace").rstrip()


def rows_of(file: Path) -> list[Json]:
    return [json.loads(line) for line in file.read_text().splitlines()]


def recorded(folder: Path, part: str) -> dict[str, Json]:
    """The last record of each case. A line without its end is still being written, or was cut short."""
    file = folder / f"{part}.jsonl"
    lines = file.read_text().split("\n")[:-1] if file.exists() else []
    return {row["case"]: row for row in map(json.loads, lines)}


def family_of(rule: str) -> set[str]:
    return next((rules for rules in KINDRED if rule in rules), {rule})


def symbol_at(repo: Path, revision: str, path: str, line: int) -> str:
    """The enclosing class, function or job. Reports name none, so it is read from the file, alike for every build."""
    try:
        text = git(repo, "cat-file", "blob", f"{revision}:{path}")
        if path.endswith(".py"):
            scopes = (ast.FunctionDef, ast.AsyncFunctionDef, ast.ClassDef)
            return ".".join(
                node.name
                for node in ast.walk(ast.parse(text))
                if isinstance(node, scopes)
                and min(each.lineno for each in (node, *node.decorator_list)) <= line <= (node.end_lineno or 0)
            )
    except (subprocess.CalledProcessError, SyntaxError, ValueError):
        return ""
    above = "\n".join(text.split("\n")[:line])
    if path.endswith((".yml", ".yaml")):
        keys = re.findall(r"^([\w.-]+):", above, re.MULTILINE) or [""]
        jobs = re.findall(r"^  ([\w.-]+):", above, re.MULTILINE)
        return jobs[-1] if jobs and keys[-1] == "jobs" else keys[-1]
    edges = re.findall(r"^(?:(?:function )?([\w:-]+) ?\(\)[^}\n]*$|\})", above, re.MULTILINE)
    return edges[-1] if edges else ""


def points_at(finding: Json, case: Json) -> bool:
    return finding["rule"] in family_of(case["rule"]) and any(
        place["path"] == spot["path"]
        and place["line"] <= spot["lines"][1] + SLACK
        and place["end_line"] >= spot["lines"][0] - SLACK
        for place in (finding, *finding["related"][:5])
        for spot in (case, *case["also"])
    )


class Tool(NamedTuple):
    path: str
    rules: list[str]

    def review(self, repo: Path, head: str, *words: str, case: Json | None = None) -> Json:
        only = ["--only", ",".join(self.rules)] if self.rules else []
        record: Json = {"rules": self.rules, "failed": True, "complete": False, "findings": []}
        started = time.monotonic()
        try:
            cost = cost_of(LAUNCH, self.path, *words, "--repo", repo, "--format", "json", *only)
        except subprocess.CalledProcessError:  # it printed something other than JSON
            return record
        if cost.report is None:
            return record
        record |= {
            "seconds": round(time.monotonic() - started, 2),
            "cpu_seconds": round(cost.cpu_seconds, 2),
            "megabytes": round(cost.megabytes),
        }
        report = cost.report["changes"][0] if words[0] == "replay" else cost.report
        findings = [
            {field: each[field] for field in KEPT_FIELDS}
            | {"tier": tier, "symbol": symbol_at(repo, head, each["path"], each["line"])}
            | ({"on_defect": points_at(each, case)} if case else {})
            for tier in ("finding", "note")
            for each in report.get(f"{tier}s", [])
        ]
        gaps = {"unread": report["unread"], "errors": report["errors"]}
        return record | gaps | {"failed": False, "complete": not any(gaps.values()), "findings": findings}

    def check(self, repo: Path, base: str, head: str, *flags: str, case: Json | None = None) -> Json:
        return self.review(repo, head, "check", "--base", base, "--head", head, *flags, case=case)


def commit_push(repo: Path, push: Json) -> str:
    for old, new in push.get("move", {}).items():
        (repo / new).parent.mkdir(parents=True, exist_ok=True)
        (repo / old).rename(repo / new)
    for path in push.get("remove", []):
        (repo / path).unlink()
    for path, text in push.get("write", {}).items():
        (repo / path).parent.mkdir(parents=True, exist_ok=True)
        (repo / path).write_bytes(text.encode())
    for edit in push.get("edit", []):
        file = repo / edit["path"]
        file.write_bytes(file.read_bytes().replace(edit["old"].encode(), edit["new"].encode()))
    git(repo, "add", "-A", "--force")
    git(repo, "commit", "-q", "--allow-empty", "-m", push["name"])
    return git(repo, "rev-parse", "HEAD")


def run_flags(push: Json, folder: Path) -> Iterator[str]:
    for key in ("log", "junit", "base_log", "base_junit"):
        for number, (job, text) in enumerate(push.get(key, {}).items()):
            file = folder / f"{key}-{number}.{'xml' if 'junit' in key else 'log'}"
            file.write_bytes(text.encode())
            yield from (f"--{key.replace('_', '-')}", f"{job}={file}")


def story_jobs(tool: Tool, arguments: argparse.Namespace) -> Jobs:
    """A push is named by its commit too, so that an edited story is not compared with its old self."""
    for file in (file for folder in arguments.stories for file in sorted(folder.resolve().glob("*.toml"))):
        first, *pushes = tomllib.loads(file.read_text())["commit"]
        with tempfile.TemporaryDirectory() as scratch:
            repo = Path(scratch, "repo")
            git(repo.parent, "init", "-q", "-b", "main", repo.name)
            base = commit_push(repo, first)
            for push in pushes:
                head = commit_push(repo, push)
                name = f"{file.parent.name}/{file.stem}/{push['name']} {head[:7]}"
                yield name, partial(tool.check, repo, base, head, *run_flags(push, repo.parent))


def play_backwards(tool: Tool, clone: Path, case: Json) -> Json:
    """The commit that undoes the fix is made in a scratch repository, which borrows the clone's objects."""
    with tempfile.TemporaryDirectory() as scratch:
        repo = Path(scratch)
        git(repo, "init", "-q", "--bare")
        (repo / "objects/info/alternates").write_text(f"{git(clone, 'rev-parse', '--absolute-git-dir')}/objects\n")
        head = git(repo, "commit-tree", f"{case['broken']}^{{tree}}", "-p", case["fix"], "-m", "change")
        record = tool.check(repo, case["fix"], head, case=case) | {"expected": case["rule"], "forwards": []}
        if any(each["on_defect"] for each in record["findings"]):
            forwards = tool.check(repo, case["broken"], case["fix"])
            record |= {"forwards": forwards["findings"], "failed": forwards["failed"]}
    return record


def recall_jobs(tool: Tool, arguments: argparse.Namespace) -> Jobs:
    cases = {
        f"{case['repo']} {case['fix'][:12]} {case['rule']} {case['path']}:{case['lines'][0]}": case
        for file in arguments.cases
        for case in rows_of(file)
        if not tool.rules or family_of(case["rule"]) & set(tool.rules)
    }
    for name, case in cases.items():
        yield name, partial(play_backwards, tool, clone_of(arguments.clones, case["repo"]), case)


def replay_jobs(tool: Tool, arguments: argparse.Namespace) -> Jobs:
    """Labelled commits come first. The rest take turns by project, so that a run cut short is still an even sample."""
    labelled = {(label["repo"], label["commit"]) for label in rows_of(LABELS)}
    chosen = sorted(
        ((row["repo"], commit) not in labelled, number, row["repo"], commit)
        for row in rows_of(REPLAYED)
        for number, commit in enumerate(row["commits"])
        if (row["repo"], commit) in labelled or (arguments.every and number % arguments.every == 0)
    )
    for *_, name, commit in chosen:
        clone = clone_of(arguments.clones, name)
        yield f"{name} {commit}", partial(tool.review, clone, commit, "replay", "--rev", commit, "--last", "1")


def record(arguments: argparse.Namespace) -> int:
    if not (path := shutil.which(arguments.tool)):
        raise SystemExit(f"there is no program {arguments.tool}")
    tool = Tool(path, arguments.rules)
    arguments.out.mkdir(parents=True, exist_ok=True)
    failures = 0
    for part, jobs in zip(PARTS, (story_jobs, recall_jobs, replay_jobs), strict=True):
        if part not in arguments.only:
            continue
        done = recorded(arguments.out, part)
        if any(row["rules"] != tool.rules for row in done.values()):
            raise SystemExit(f"{arguments.out} was recorded with other --rules")
        counts: Counter[str] = Counter()
        started = time.monotonic()
        with (arguments.out / f"{part}.jsonl").open("ab+") as file:
            file.seek(0)
            file.truncate(file.read().rfind(b"\n") + 1)
            for name, review in islice(jobs(tool, arguments), arguments.limit):
                if name in done and not done[name]["failed"]:
                    counts["held"] += 1
                    continue
                row = {"case": name} | review()
                file.write(f"{json.dumps(row)}\n".encode())
                file.flush()
                counts["failed" if row["failed"] else "new"] += 1
                if row["failed"]:
                    print(f"no report: {name}", file=sys.stderr)
        failures += counts["failed"]
        tally = f"{counts['new']} recorded, {counts['held']} already there, {counts['failed']} failed"
        print(f"{part}: {tally}, in {time.monotonic() - started:.0f} s", flush=True)
    return int(failures > 0)


def paired(old: list[Json], new: list[Json]) -> Iterator[tuple[Json | None, Json | None]]:
    """Each finding with its counterpart, if it has one. The closest matches are made first."""
    old, new = list(old), list(new)
    for fields in (("rule", "fingerprint"), ("rule", "path", "symbol", "line"), ("rule", "path", "symbol")):
        for before in list(old):
            if after := next((each for each in new if all(each[key] == before[key] for key in fields)), None):
                old.remove(before)
                new.remove(after)
                yield before, after
    yield from ((before, None) for before in old)
    yield from ((None, after) for after in new)


def kinds_of(before: Json | None, after: Json | None) -> list[str]:
    if before is None or after is None:
        return ["lost" if before else "gained"]
    kinds = ["new fingerprint"] if before["fingerprint"] != after["fingerprint"] else []
    if before["tier"] != after["tier"]:
        kinds.append(f"now a {after['tier']}")
    return kinds or ["same"]


def verdict_of(row: Json) -> str:
    hits = [each for each in row["findings"] if each["on_defect"]]
    too = {(each["rule"], each["path"]) for each in row["forwards"]}
    tiers = {each["tier"] for each in hits if (each["rule"], each["path"]) not in too}
    return "found" if "finding" in tiers else "noted" if tiers else "flags the fix too" if hits else "missed"


def narrowed(old: Json, new: Json, rules: list[str]) -> list[Json]:
    """Both records, with only the rules that were asked for and that ran in both."""
    limits = [each for each in (rules, old["rules"], new["rules"]) if each]
    return [
        row | {"findings": [each for each in row["findings"] if all(each["rule"] in limit for limit in limits)]}
        for row in (old, new)
    ]


class Comparison:
    def __init__(self, rules: list[str]) -> None:
        self.rules = rules
        self.labels = {(f"{row['repo']} {row['commit']}", row["fingerprint"]): row for row in rows_of(LABELS)}
        self.by_rule: dict[str, Counter[str]] = defaultdict(Counter)
        self.summary: list[str] = []
        self.regressed = False

    def part(self, part: str, old: dict[str, Json], new: dict[str, Json]) -> None:
        shared = [narrowed(row, new[name], self.rules) for name, row in old.items() if name in new]
        both = [rows for rows in shared if not any(row["failed"] for row in rows)]
        for before, after in shared:
            if after["failed"] and not before["failed"]:
                print(f"no report: {after['case']}")
                self.regressed = True
        for before, after in both:
            self.case(before, after)
        cpu = " to ".join(f"{sum(rows[side]['cpu_seconds'] for rows in both):.0f}" for side in (0, 1))
        self.summary.append(f"{part}: {len(both)} cases compared, of {len(old)} old and {len(new)} new; {cpu} CPU s")
        if part == "recall" and both:
            for side, name in enumerate(("old", "new")):
                verdicts = Counter(verdict_of(rows[side]) for rows in both)
                self.summary.append(f"  {name}: {verdicts['found']} found, {verdicts['noted']} noted")

    def case(self, old: Json, new: Json) -> None:
        name = old["case"]
        if old["complete"] and not new["complete"]:
            print(f"now incomplete: {name}: {(new['errors'] or new['unread'])[0]}")
            self.regressed = True
        if "expected" in old and (was := verdict_of(old)) != (now := verdict_of(new)):
            lost = was in ("found", "noted") and now not in ("found", "noted")
            print(f"expected finding {'LOST' if lost else 'changed'}: {name}: {was}, now {now}")
            self.regressed |= lost
        for before, after in paired(old["findings"], new["findings"]):
            finding = before or after or {}
            kinds = kinds_of(before, after)
            self.by_rule[finding["rule"]].update(kinds)
            self.regressed |= after is None
            if kinds != ["same"]:
                print(f"{', '.join(kinds)}: {name}\n    {self.described(name, finding)}")

    def described(self, case: str, finding: Json) -> str:
        text = "{rule} {tier} at {path}:{line} ({symbol}): {message}".format_map(finding).replace(" ():", ":", 1)
        if label := self.labels.get((case, finding["fingerprint"])):
            text += f"\n    labelled {label['verdict']}: {label['note']}"
        return text


def compare(arguments: argparse.Namespace) -> int:
    comparison = Comparison(arguments.rules)
    records = {part: (recorded(arguments.old, part), recorded(arguments.new, part)) for part in PARTS}
    if not any(old.keys() & new.keys() for old, new in records.values()):
        raise SystemExit("the two folders have no case in common")
    for part, (old, new) in records.items():
        comparison.part(part, old, new)
    print(f"\n{'':26}{'  '.join(f'{kind:>6}' for kind in KINDS)}")
    for rule, counts in [*sorted(comparison.by_rule.items()), ("all", sum(comparison.by_rule.values(), Counter()))]:
        print(f"{rule:26}{'  '.join(f'{counts[kind]:{max(len(kind), 6)}}' for kind in KINDS)}")
    print("", *comparison.summary, sep="\n")
    return int(comparison.regressed)


def names(text: str) -> list[str]:
    return sorted({name.strip() for name in text.split(",")} - {""})


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    steps = parser.add_subparsers(dest="step", required=True)
    recording, comparing = steps.add_parser("record"), steps.add_parser("compare")
    recording.add_argument("out", type=Path, help="the folder for this build's records")
    recording.add_argument("--tool", required=True, metavar="PATH", help="the build's `skipjack`")
    add_clones(recording)
    recording.add_argument("--only", type=names, default=PARTS, metavar="PART,...", help=f"of {', '.join(PARTS)}")
    recording.add_argument("--stories", type=Path, nargs="+", default=[HERE.parent / "tests/stories"], metavar="FOLDER")
    recording.add_argument("--cases", type=Path, nargs="+", default=CASES, metavar="FILE", help="the recall cases")
    recording.add_argument("--limit", type=int, metavar="N", help="only the first N cases of each part")
    recording.add_argument(
        "--every",
        type=int,
        default=1,
        metavar="N",
        help="replay the labelled commits and every Nth other (0: no other)",
    )
    comparing.add_argument("old", type=Path)
    comparing.add_argument("new", type=Path)
    for step in (recording, comparing):
        step.add_argument("--rules", type=names, default=[], metavar="RULE,...", help="only these rules")
    arguments = parser.parse_args()
    if arguments.step == "compare":
        return compare(arguments)
    if unknown := set(arguments.only) - set(PARTS):
        parser.error(f"there is no part {min(unknown)!r}")
    if empty := [
        folder for folder in arguments.stories if "stories" in arguments.only and not any(folder.glob("*.toml"))
    ]:
        parser.error(f"there are no stories in {empty[0]}")
    return record(arguments)


if __name__ == "__main__":
    sys.exit(main())
