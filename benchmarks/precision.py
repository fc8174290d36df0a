"""How often Skipjack comments on real changes, and how often it is right.

`replay` reviews each repository's changes to tests, benchmarks or CI. `sample` draws up to 30 findings of each rule
to be judged. `score` holds the findings against the verdicts in labels.jsonl, which are model-labelled.
"""

import argparse
import json
import random
import subprocess
import sys
from collections import Counter, defaultdict
from concurrent.futures import ThreadPoolExecutor
from itertools import islice
from pathlib import Path
from typing import Any

from benchmarks.clones import add_clones, clone_of
from rules.core.options import Options
from rules.repo.git import Repository
from rules.repo.history import merged_changes
from rules.repo.project import is_harness

LABELS = Path(__file__).with_name("labels.jsonl")
SAMPLE = 30
TOO_FEW = 10
STUDIED = {
    "deepspeedai/DeepSpeed": "edaa72212",
    "NVIDIA/TransformerEngine": "d0067d0da",
    "ROCm/aiter": "e4048607a5",
    "flashinfer-ai/flashinfer": "fb28d7242",
    "fla-org/flash-linear-attention": "bc3b101d",
    "linkedin/Liger-Kernel": "ead96b61",
    "volcengine/verl": "b178a3cd5",
    "ROCm/TheRock": "89553ce37",
}
UNSEEN = {
    "ModelTC/LightLLM": "87881ae7ca",
    "NVIDIA-NeMo/Curator": "1e2e4275eb",
    "huggingface/trl": "f2cd57710a",
    "mosaicml/composer": "6405188805",
    "hpcaitech/ColossalAI": "4f9953be33",
    "rapidsai/cugraph-gnn": "17a426d651",
    "iree-org/wave": "ceaa2b571b",
    "ByteDance-Seed/Triton-distributed": "1512a81189",
    "InternLM/lmdeploy": "1263d5cd88",
    "NVIDIA/cuEquivariance": "74c226eac3",
    "NVIDIA-NeMo/Megatron-Bridge": "067f987df0",
    "rapidsai/rmm": "5d50a37b96",
    "pytorch/tensordict": "a1a061e3dd",
    "FlagOpen/FlagScale": "da4935ec60",
    "sgl-project/sglang-jax": "cddbf6f1cc",
}
TIPS = STUDIED | UNSEEN
# Which of each repository's changes, counted back from its tip, a set holds.
SETS = {
    "tuning": dict.fromkeys(STUDIED, range(200)),
    "held-out": dict.fromkeys(UNSEEN, range(120)),
}
Json = dict[str, Any]


def replay(repository: str, clones: str, window: range, out: Path) -> None:
    clone = clone_of(clones, repository)
    with Repository(clone) as repo:
        history = merged_changes(repo, repo.commit(TIPS[repository]))
        changes = (each for each in history if any(is_harness(path, Options()) for path in each.paths))
        first = next(islice(changes, window.start, None))
    flags = ["--rev", first.commit, "--last", str(len(window)), "--tests-only", "--format", "json"]
    done = subprocess.run(
        [Path(sys.executable).with_name("skipjack"), "replay", "--repo", clone, *flags], stdout=subprocess.PIPE
    )
    if done.returncode not in (0, 3):
        raise SystemExit(f"the replay of {repository} failed")
    (out / f"{repository.replace('/', '+')}.json").write_bytes(done.stdout)


def replayed(out: Path) -> list[Json]:
    return [
        change | {"repo": file.stem.replace("+", "/")}
        for file in sorted(out.glob("*+*.json"))
        for change in json.loads(file.read_text())["changes"]
    ]


def findings_by_rule(out: Path) -> dict[str, list[Json]]:
    by_rule = defaultdict(list)
    for change in replayed(out):
        for finding in change["findings"]:
            by_rule[finding["rule"]].append({"repo": change["repo"], "commit": change["commit"][:12]} | finding)
    return dict(sorted(by_rule.items()))


def key_of(finding: Json) -> str:
    return f"{finding['repo']} {finding['commit']} {finding['fingerprint']}"


def sampled(findings: list[Json]) -> list[Json]:
    """A finding's lot depends on itself alone, so that a sample changes little when other findings come or go."""
    return sorted(findings, key=lambda finding: random.Random(key_of(finding)).random())[:SAMPLE]


def score(out: Path) -> None:
    verdicts = {key_of(label): label["verdict"] for label in map(json.loads, LABELS.read_text().splitlines())}
    total, expected = 0, 0.0
    print("| Rule | Findings | Judged | Right and wanted | True, not wanted | False | Precision |\n|---|" + "--:|" * 6)
    for rule, findings in findings_by_rule(out).items():
        if unjudged := [key_of(each) for each in sampled(findings) if key_of(each) not in verdicts]:
            raise SystemExit(f"{LABELS.name} has no verdict on {unjudged[0]}")
        counts = Counter(verdicts[key_of(each)] for each in sampled(findings))
        share = counts["wanted"] / counts.total()
        total, expected = total + len(findings), expected + share * len(findings)
        precision = f"{share:.0%}" if counts.total() >= TOO_FEW else "too few"
        cells = (
            f"`{rule}`",
            len(findings),
            counts.total(),
            counts["wanted"],
            counts["unwanted"],
            counts["false"],
            precision,
        )
        print(f"| {' | '.join(map(str, cells))} |")
    print(f"\nright and wanted: {expected / total:.1%} of {total} findings, each rule weighted by its number")


def summarise(out: Path) -> None:
    changes = replayed(out)
    commented = sum(bool(change["findings"]) for change in changes)
    unread, crashed = (sum(bool(change[field]) for change in changes) for field in ("unread", "errors"))
    print(f"{len(changes)} changes: {commented} get a comment ({commented / len(changes):.1%}); ", end="")
    print(f"{unread} with an unread file; {crashed} with a crash")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("out", type=Path, help="the folder for the replays' reports")
    steps = parser.add_subparsers(dest="step", required=True)
    replaying = steps.add_parser("replay")
    add_clones(replaying)
    replaying.add_argument("--set", choices=SETS, default="held-out")
    steps.add_parser("sample")
    steps.add_parser("score")
    arguments = parser.parse_args()
    if arguments.step == "sample":
        for findings in findings_by_rule(arguments.out).values():
            print(*map(json.dumps, sampled(findings)), sep="\n")
        return
    if arguments.step == "replay":
        arguments.out.mkdir(parents=True, exist_ok=True)
        with ThreadPoolExecutor(2) as pool:
            windows = SETS[arguments.set]
            list(pool.map(lambda name: replay(name, arguments.clones, windows[name], arguments.out), windows))
    else:
        score(arguments.out)
    summarise(arguments.out)


if __name__ == "__main__":
    main()
