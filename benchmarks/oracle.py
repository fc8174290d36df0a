"""Scores a build of Skipjack on generated pull requests, whose truth comes from really running them.

    python benchmarks/oracle.py --programs 100 --half blind --cache ~/.cache/skipjack-oracle

A real defect is found if a finding of its rule stands in one of the program's files. Any finding of that rule on a
sound program is false, and so is one in a file that has no part in the defect. Notes and other rules do not count.
"""

import argparse
import importlib.util
import json
import os
import shutil
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parent.parent))

from tests.oracle import RULES
from tests.oracle.playing import write
from tests.oracle.program import Program
from tests.oracle.running import BrokenProgramError, Truth, truth

_GIT_ENVIRONMENT = {name: value for name, value in os.environ.items() if not name.startswith("GIT_")} | {
    "GIT_CONFIG_GLOBAL": os.devnull,
    "GIT_CONFIG_NOSYSTEM": "1",
}


@dataclass(frozen=True)
class Score:
    program: Program
    truth: Truth
    found: bool = False
    false: bool = False
    incomplete: str = ""
    """Why the review is, if it is."""
    hint: str = ""
    """What the tool said instead of a finding."""


def commit(program: Program, repo: Path) -> None:
    """The base becomes `main`, and the head a branch that is checked out."""

    def git(*arguments: str) -> None:
        identity = ["-c", "user.name=Oracle", "-c", "user.email=oracle@example.invalid"]
        subprocess.run(["git", *identity, *arguments], cwd=repo, env=_GIT_ENVIRONMENT, check=True, capture_output=True)

    repo.mkdir(parents=True)
    git("init", "--initial-branch=main", "--template=")
    write(repo, program.base)
    git("add", "--all", "--force")
    git("commit", "--message=Base")
    git("switch", "--create", "change")
    for path in program.base:
        (repo / path).unlink()
    write(repo, program.head)
    git("add", "--all", "--force")
    git("commit", "--message=Change")


def review(program: Program, real: Truth, tool: str, repo: Path) -> Score:
    command = [tool, "check", "--repo", str(repo), "--base", "main", "--head", "change", "--format", "json"]
    try:
        done = subprocess.run(command, capture_output=True, text=True, timeout=300, check=False)
    except subprocess.TimeoutExpired:
        return Score(program, real, incomplete="no answer in 300 s")
    try:
        report = json.loads(done.stdout)
    except json.JSONDecodeError:
        return Score(program, real, incomplete=f"exit {done.returncode}: {done.stderr.strip()[-200:]}")
    paths = [
        finding["path"]
        for finding in report["findings"]
        if finding["rule"] == program.rule and not (program.ignore_low and finding["severity"] == "low")
    ]
    right = [path for path in paths if real.defective and path in program.places]
    problems = report["unread"] + report["errors"]
    hints = [
        *(f"{finding['severity']} {finding['rule']}" for finding in report["findings"]),
        *(f"note {note['rule']}" for note in report.get("notes", [])),
        *(f"gap {gap['path']}:{gap['line']}" for gap in report.get("gaps", [])),
    ]
    incomplete = json.dumps(problems[0]) if problems else "exit 3" if done.returncode == 3 else ""
    return Score(program, real, bool(right), len(right) < len(paths), incomplete, ", ".join(dict.fromkeys(hints)))


def label(program: Program) -> str:
    return f"{program.seed}-{program.variant}" if program.variant else str(program.seed)


def score(program: Program, half: str, options: argparse.Namespace) -> Score | None:
    """None for a program that does not run."""
    try:
        real = truth(program, options.cache)
    except BrokenProgramError as error:
        print(f"{half} {program.rule} {label(program)} is broken: {error}", file=sys.stderr)
        return None
    if options.truths_only:
        return Score(program, real)
    with tempfile.TemporaryDirectory(prefix="oracle-") as scratch:
        repo = (options.keep or Path(scratch)) / f"{half}-{program.rule}-{label(program)}"
        if repo.exists():
            shutil.rmtree(repo)
        commit(program, repo)
        return review(program, real, options.tool, repo)


def details(scores: list[Score]) -> list[str]:
    lines = []
    originals = {each.program.seed: each for each in scores if not each.program.variant}
    for each in scores:
        program, original = each.program, originals.get(each.program.seed, each)
        same_truth = each.truth.defective == original.truth.defective
        faults = {
            "missed": each.truth.defective and not each.found,
            "false": each.false,
            "incomplete": each.incomplete,
            "unlike its original": same_truth and (each.found, each.false) != (original.found, original.false),
            "TRUTH UNLIKE ITS ORIGINAL": not same_truth,
        }
        if named := [name for name, holds in faults.items() if holds]:
            said = each.incomplete or each.hint
            lines.append(
                f"  {', '.join(named)}: seed {label(program)}: {' > '.join(program.carriers)}"
                f" [{' '.join(program.shape)}] {each.truth.detail}" + (said and f" (tool: {said})")
            )
    return lines


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--programs", type=int, default=25, metavar="N", help="seeds for each rule and half")
    parser.add_argument("--first-seed", type=int, default=0, metavar="N")
    parser.add_argument("--rules", type=lambda text: text.split(","), default=RULES, metavar="A,B")
    parser.add_argument("--half", choices=["blind", "informed", "both"], default="both")
    parser.add_argument("--tool", default=str(Path(sys.executable).with_name("skipjack")), metavar="PATH")
    parser.add_argument("--variants", action="store_true", help="also each program's renamed and refactored forms")
    parser.add_argument("--keep", type=Path, metavar="DIR", help="leave the repositories here, replacing earlier ones")
    parser.add_argument("--jobs", type=int, default=1, metavar="N")
    parser.add_argument("--cache", type=Path, metavar="DIR", help="keep the truths here, by each program's hash")
    parser.add_argument("--truths-only", action="store_true", help="run the programs and fill the cache; run no tool")
    options = parser.parse_args()
    if unknown := set(options.rules) - set(RULES):
        parser.error(f"no programs for {', '.join(sorted(unknown))}; there are for {', '.join(RULES)}")
    if not options.truths_only and not shutil.which(options.tool):
        parser.error(f"{options.tool} is not a program")
    options.halves = ["blind", "informed"] if options.half == "both" else [options.half]
    for half in options.halves:
        if importlib.util.find_spec(f"tests.oracle.{half}") is None:
            parser.error(f"there is no tests/oracle/{half}")
    return options


def main() -> int:
    """Exits 1 only if a generator is at fault."""
    options = parse_options()
    row = "{:9} {:19} {:>8} {:>12} {:>6} {:>6} {:>10}".format
    table = [row("half", "rule", "programs", "real defects", "found", "false", "incomplete")]
    broken = 0
    for half in options.halves:
        generator = importlib.import_module(f"tests.oracle.{half}")
        for rule in options.rules:
            programs = []
            for seed in range(options.first_seed, options.first_seed + options.programs):
                programs.append(generator.generate(rule, seed))
                programs.extend(generator.variants(programs[-1]) if options.variants else [])
            with ThreadPoolExecutor(options.jobs) as pool:
                futures = [pool.submit(score, program, half, options) for program in programs]
            scores = [each for future in futures if (each := future.result())]
            broken += len(programs) - len(scores)
            counts = [
                sum(each.truth.defective for each in scores),
                sum(each.found for each in scores),
                sum(each.false for each in scores),
                sum(bool(each.incomplete) for each in scores),
            ]
            table.append(row(half, rule, len(scores), *([counts[0], "-", "-", "-"] if options.truths_only else counts)))
            if not options.truths_only and (lines := details(scores)):
                print(f"{half} {rule}", *lines, "", sep="\n", flush=True)
    print(*table, sep="\n")
    return 1 if broken else 0


if __name__ == "__main__":
    sys.exit(main())
