"""How often Skipjack comments on real changes, and how often it is right.

`replay` reviews each repository's changes to tests, benchmarks or CI, in two processes. Run again, it goes on where it
stopped. `sample` draws what is to be judged: every high finding, and up to 30 other findings and 30 notes of each rule.
`score` holds them against verdicts, which are model-labelled: wanted, unwanted (but true) or false. Those on the
blind set are in blind-labels.jsonl, and those on the held-out set in labels.jsonl.
"""

import argparse
import json
import os
import random
from collections import Counter, defaultdict
from concurrent.futures import ProcessPoolExecutor
from itertools import islice
from pathlib import Path
from statistics import mean, median
from typing import Any

from benchmarks.clones import add_clones, clone_of
from benchmarks.measuring import TooSlowError, cpu_limit
from bot.caps import DEFAULT_SECONDS
from bot.cli.main import collect_seldom
from bot.cli.replay import Replayed
from rules import api

LABELS = Path(__file__).with_name("blind-labels.jsonl")
SAMPLE = 30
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
BLIND = {
    "ModelCloud/GPTQModel": "f4c327a17e",
    "huggingface/optimum-habana": "1d8504c6c7",
    "PennyLaneAI/pennylane-lightning": "de1210fc56",
    "google-deepmind/mujoco_warp": "f76464fae7",
    "mosaicml/llm-foundry": "8c8dd48f72",
    "Lightning-AI/litgpt": "26857050fe",
    "facebookresearch/fairseq2": "027bdebca4",
    "rapidsai/cuvs": "ff0c8076bf",
    "PrimeIntellect-ai/prime-rl": "559b44772e",
    "allenai/open-instruct": "e6c3044aa6",
    "NVIDIA-Merlin/NVTabular": "08e06339fb",
    "huggingface/text-generation-inference": "db931fcf42",
    "rapidsai/cucim": "043cf75452",
    "allenai/OLMo-core": "fa6c5014c9",
    "NVIDIA-NeMo/Export-Deploy": "914daa6b21",
}
# Each set's repositories with their tips, and how many changes it takes of each.
SETS = {"tuning": (STUDIED, 200), "held-out": (UNSEEN, 120), "blind": (BLIND, 200)}
Json = dict[str, Any]


def replay(clone: Path, tip: str, count: int, file: Path) -> None:
    """Adds a line for each change that the file lacks. Parsed files are kept between changes, as in a worker."""
    collect_seldom()
    with api.Repository(clone) as repo:
        options, _ = api.load_options(repo, repo.commit(tip))
        history = api.merged_changes_at(repo, repo.commit(tip), options)
        changes = list(islice((change for change, touches_tests in history if touches_tests), count))
    with file.open("a+b") as out:
        out.truncate(file.read_bytes().rfind(b"\n") + 1)  # a line that an interruption cut short
        done = {change["commit"] for change in lines_of(file)}
        for change in (each for each in changes if each.commit not in done):
            started = sum(os.times()[:4])
            entry = Replayed(change, True, reviewed(clone, change, options)).to_json()
            out.write(json.dumps(entry | {"cpu_seconds": round(sum(os.times()[:4]) - started, 2)}).encode() + b"\n")
            out.flush()


def reviewed(clone: Path, change: api.MergedChange, options: api.Options) -> api.Report:
    try:
        with api.Repository(clone) as repo, cpu_limit(DEFAULT_SECONDS), api.within(DEFAULT_SECONDS):
            return api.review(repo, change.parent, change.commit, options)
    except (TooSlowError, api.InputError) as error:
        return api.Report(unread=[api.Unread(".", str(error))])


def lines_of(file: Path) -> list[Json]:
    return [json.loads(line) for line in file.read_bytes().split(b"\n")[:-1]]


def replayed(out: Path) -> list[Json]:
    files = sorted(out.glob("*+*.jsonl"))
    return [change | {"repo": file.stem.replace("+", "/")} for file in files for change in lines_of(file)]


def strata(out: Path) -> dict[tuple[str, str], list[Json]]:
    """By tier (high, finding or note) and rule."""
    groups = defaultdict(list)
    for change in replayed(out):
        for tier in ("finding", "note"):
            for each in change[f"{tier}s"]:
                is_high = tier == "finding" and each["severity"] == "high"
                about = {"repo": change["repo"], "commit": change["commit"][:12], "tier": tier}
                groups["high" if is_high else tier, each["rule"]].append(about | each)
    return dict(sorted(groups.items()))


def key_of(finding: Json) -> str:
    return f"{finding['repo']} {finding['commit']} {finding['fingerprint']}"


def sampled(tier: str, findings: list[Json]) -> list[Json]:
    """A finding's lot depends on itself alone, so that a sample changes little when other findings come or go."""
    drawn = sorted(findings, key=lambda finding: random.Random(key_of(finding)).random())
    return drawn if tier == "high" else drawn[:SAMPLE]


def score(out: Path, labels: Path) -> None:
    verdicts = {key_of(label): label["verdict"] for label in map(json.loads, labels.read_text().splitlines())}
    expected: dict[str, Counter[str]] = defaultdict(Counter)
    print("| Rule | Tier | Made | Judged | True and wanted | True, not wanted | False |\n|---|---|" + "--:|" * 5)
    for (tier, rule), made in strata(out).items():
        drawn = [key_of(each) for each in sampled(tier, made)]
        if unjudged := [key for key in drawn if key not in verdicts]:
            raise SystemExit(f"{labels.name} has no verdict on {unjudged[0]}")
        counts = Counter(verdicts[key] for key in drawn)
        expected[tier].update({verdict: count * len(made) / len(drawn) for verdict, count in counts.items()})
        cells = (f"`{rule}`", tier, len(made), len(drawn), counts["wanted"], counts["unwanted"], counts["false"])
        print(f"| {' | '.join(map(str, cells))} |")
    findings = expected["high"] + expected["finding"]
    everything = findings + expected["note"]
    print("\nEach rule is weighted by its number.")
    print(f"findings that are wanted: {share(findings['wanted'], findings.total())}")
    print(f"findings and notes that are true: {share(everything.total() - everything['false'], everything.total())}")
    print(f"high findings that are false: {share(expected['high']['false'], expected['high'].total())}")


def share(part: float, whole: float) -> str:
    return f"{part:.0f} of {whole:.0f}" + (f", {part / whole:.1%}" if whole else "")


def has_case_count(test: Json) -> bool:
    return (test.get("after") or test["before"])["cases"] is not None


def summarise(out: Path) -> None:
    if not (changes := replayed(out)):
        raise SystemExit(f"{out} holds no replay")
    findings, notes = (sum(len(change[field]) for change in changes) for field in ("findings", "notes"))
    print(f"{len(changes)} changes in {len({each['repo'] for each in changes})} projects: {findings=}, {notes=}")
    for title, fields in {
        "a thread": ["findings"],
        "a summary comment": ["summary_comment"],
        "a thread or a summary comment": ["findings", "summary_comment"],
        "a gap": ["gaps"],
        "an unread file": ["unread"],
        "a crash": ["errors"],
    }.items():
        print(f"changes with {title}: {share(sum(any(map(each.get, fields)) for each in changes), len(changes))}")
    print(f"median gaps: {median(len(change['gaps']) for change in changes):g}")
    if known := [list(map(has_case_count, each["effect"]["tests"])) for each in changes if each["effect"]["tests"]]:
        pooled = share(sum(map(sum, known)), sum(map(len, known)))
        print(f"tests of the effect with a case count: {pooled}; {mean(map(mean, known)):.1%} in the average change")
    cpu = sorted(change["cpu_seconds"] for change in changes)
    print(f"CPU s: median {median(cpu):.2f}, p95 {cpu[len(cpu) * 95 // 100]}, most {cpu[-1]}, in all {sum(cpu):.0f}")


def replay_all(arguments: argparse.Namespace) -> None:
    tips, count = SETS[arguments.set]
    tips = {name: tip or "HEAD" for name, _, tip in (each.partition("@") for each in arguments.projects)} or tips
    arguments.out.mkdir(parents=True, exist_ok=True)
    clones = [clone_of(arguments.clones, name) for name in tips]
    files = [arguments.out / f"{name.replace('/', '+')}.jsonl" for name in tips]
    with ProcessPoolExecutor(2) as pool:
        list(pool.map(replay, clones, tips.values(), [arguments.last or count] * len(tips), files))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("out", type=Path, help="the folder for the replays' reports")
    steps = parser.add_subparsers(dest="step", required=True)
    replaying = steps.add_parser("replay")
    add_clones(replaying)
    replaying.add_argument("--set", choices=SETS, default="blind")
    replaying.add_argument("--last", type=int, metavar="N", help="how many changes of each (default: the set's)")
    replaying.add_argument("projects", nargs="*", metavar="OWNER/NAME[@TIP]", help="these instead of the set's")
    steps.add_parser("sample")
    steps.add_parser("score").add_argument("--labels", type=Path, default=LABELS)
    arguments = parser.parse_args()
    if arguments.step == "sample":
        for (tier, _), made in strata(arguments.out).items():
            print(*map(json.dumps, sampled(tier, made)), sep="\n")
        return
    if arguments.step == "replay":
        replay_all(arguments)
    else:
        score(arguments.out, arguments.labels)
    summarise(arguments.out)


if __name__ == "__main__":
    main()
