"""Recall on defects that real projects later fixed.

Each case names a fix. Skipjack reviews that fix played backwards, and scores when a finding of the
right family points at the defect's lines (itself, or by one of its first five related places) and the fix, played
forwards, does not get that finding too.
"""

import argparse
import json
from collections import Counter
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from benchmarks.clones import add_clones, clone_of
from rules.core.options import Options
from rules.core.place import Place
from rules.engine.analysis import review
from rules.engine.catalog import FAMILIES
from rules.repo.git import Repository

CASES = Path(__file__).with_name("history.jsonl")
SLACK = 2
KINDRED = (
    {*FAMILIES["skips"], *FAMILIES["verdicts"]} - {"loosened-tolerance"},
    set(FAMILIES["budgets"]) - {"stale-timing-claim"},
)
Case = dict[str, Any]


def points_at(places: Iterable[Place], case: Case) -> bool:
    spots = [Place(spot["path"], spot["lines"][0] - SLACK, spot["lines"][1] + SLACK) for spot in (case, *case["also"])]
    return any(place.overlaps(spot) for place in places for spot in spots)


def judge(case: Case, clones: str) -> str:
    family = next((rules for rules in KINDRED if case["rule"] in rules), {case["rule"]})
    with Repository(clone_of(clones, case["repo"])) as repo:
        backwards = review(repo, case["fix"], case["broken"], Options())
        if backwards.errors:
            return "crashed"
        near = (each for each in backwards.findings if points_at((each.place, *each.related[:5]), case))
        if not (hits := {(each.rule, each.place.path) for each in near if each.rule in family}):
            if points_at((gap.place for gap in backwards.gaps), case):
                return "missed, with a gap at the place"
            return "missed, unread" if case["path"] in (file.path for file in backwards.unread) else "missed"
        forwards = review(repo, case["broken"], case["fix"], Options())
    return "found" if hits - {(each.rule, each.place.path) for each in forwards.findings} else "flags the fix too"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    add_clones(parser)
    parser.add_argument("--rules", metavar="RULE,...", help="only the cases of these rules")
    parser.add_argument("cases", nargs="?", type=Path, default=CASES, help="default: history.jsonl")
    arguments = parser.parse_args()
    cases = [json.loads(line) for line in arguments.cases.read_text().splitlines()]
    cases = [case for case in cases if not arguments.rules or case["rule"] in arguments.rules.split(",")]
    found: Counter[str] = Counter()
    for case in cases:
        if (verdict := judge(case, arguments.clones)) == "found":
            found[case["rule"]] += 1
        else:
            print(
                f"{verdict}: {case['rule']} {case['repo']} {case['fix'][:10]} {case['path']}:{case['lines'][0]}",
                flush=True,
            )
    for rule, count in Counter(case["rule"] for case in cases).most_common():
        print(f"{rule:24} {found[rule]:3} of {count}")
    print(f"recall {found.total()} of {len(cases)} ({found.total() / len(cases):.0%})")


if __name__ == "__main__":
    main()
