"""Plays real Python files on the model: `python -m benchmarks.real_python [--files N] CLONE...`.

Each test file is played under pytest and any other file as a script, once healthy and once open to any outcome. Real
tests mostly pass, so one that the model says must fail is most likely misread. Exits 1 on an internal error.
"""

import argparse
import gc
import random
import statistics
import sys
import time
from collections import Counter
from pathlib import Path

from benchmarks.measuring import TooSlowError, cpu_limit, described
from rules.core.options import Options
from rules.core.place import Place
from rules.engine.analysis import open_tree
from rules.facts.plays import play_command
from rules.model.python.record import Exhausted, Result, Trial
from rules.repo.git import Repository

CPU_SECONDS = 60


class Survey:
    def __init__(self):
        self.counts = Counter()
        self.seconds = {}

    def play(self, project, name, path):
        is_test = Path(path).name.startswith("test_") or path.endswith("_test.py")
        for healthy in (True, False):
            start = time.process_time()
            try:
                argv = ["pytest" if is_test else "python", path]
                with cpu_limit(CPU_SECONDS):
                    played = play_command(project, argv, Place.at("ci.sh", 1), healthy=healthy)
            except (Exception, TooSlowError) as error:  # noqa: BLE001 - these are what is counted
                self.counts["internal errors"] += 1
                print(f"{name} {path}: {described(error)}", flush=True)
                return
            if healthy:
                self.seconds[f"{name} {path}"] = time.process_time() - start
                self._read(project, name, path, played)

    def _read(self, project, name, path, played):
        self.counts["files"] += 1
        if exhausted := played.all_seen(Exhausted):
            self.counts["files that run out of steps"] += 1
            print(f"{name} {path}: out of steps at {exhausted[0].gap.place}", flush=True)
        failing = {}
        # A script that is started with no arguments may well fail.
        for trial in (trial for trial in played.all_seen(Trial) if trial.kind != "script"):
            self.counts["tests"] += 1
            if trial.endings and all(ending.result is Result.FAILED for ending in trial.endings):
                self.counts["tests that must fail"] += 1
                place = trial.endings[0].place or trial.place
                failing[place] = "".join(project.lines(place.path, needed=False)[place.line - 1 : place.line]).strip()
        self.counts["files with a test that must fail"] += bool(failing)
        for place, line in list(failing.items())[:2]:
            print(f"{name} {path}: must fail at {place}: {line:.100}", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("clones", nargs="+", type=Path, metavar="CLONE")
    parser.add_argument("--files", type=int, default=40, metavar="N", help="how many to draw from each clone")
    parser.add_argument("--seed", type=int, default=0, metavar="N")
    parser.add_argument("--any-file", action="store_true", help="not only tests, benchmarks and CI scripts")
    options = parser.parse_args()
    survey = Survey()
    gc.set_threshold(200_000, 20, 20)  # as the command line does
    for clone in options.clones:
        with Repository(clone) as repo:
            project = open_tree(repo, repo.commit("HEAD"), Options())
            paths = [p for p in project.paths if p.endswith(".py") and (options.any_file or project.is_harness(p))]
            for path in random.Random(options.seed).sample(paths, min(options.files, len(paths))):
                survey.play(project, clone, path)
    slowest = sorted(survey.seconds.items(), key=lambda pair: -pair[1])[:15]
    print("slowest", *(f"{seconds:.1f} s {name}" for name, seconds in slowest), sep="\n  ")
    print(*(f"{count:>7} {what}" for what, count in survey.counts.items()), sep="\n")
    cuts = statistics.quantiles(survey.seconds.values(), n=100)
    print(f"CPU s of a healthy play: median {cuts[49]:.3f}, 90% {cuts[89]:.2f}, 99% {cuts[98]:.2f}")
    return survey.counts["internal errors"] > 0


if __name__ == "__main__":
    sys.exit(main())
