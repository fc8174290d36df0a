"""Tries the Python interpreter at length: `python -m benchmarks.fuzz {composed,mutants,hostile}`.

`composed` holds the model against real runs of random programs. `mutants` gives it damaged programs and calls with
wrong arguments. `hostile` gives it each bomb, with all the steps of one play. Those two run nothing for real, and have
2 GB of address space. Exits 1 on a wrong answer, an internal error or a hang.
"""

import argparse
import multiprocessing
import resource
import sys
import time
import warnings
from textwrap import dedent

from benchmarks.measuring import TooSlowError, cpu_limit, described
from rules.model.world.context import FUEL
from tests.rules.model.python import composing, hostile
from tests.rules.model.python.confined import ADDRESS_SPACE, answers
from tests.rules.model.python.test_against_cpython import PROGRAMS
from tests.rules.model.python.witnessing import FAULTS, Tally
from tests.rules.model.runners.test_against_pytest import SUITES

CPU_SECONDS = 120
_BATCH = 100


def composed(seeds, options):
    print(f"{'':<16}{'programs':>9}{'runs':>8}{'values':>8}{'known':>8}{'too long':>9}{'wrong':>6}")
    failures = 0
    for kind in ("script", *FAULTS, "suite"):
        tally, own = Tally(), seeds if kind == "script" else seeds[: len(seeds) // 10]
        for batch in (own[start : start + _BATCH] for start in range(0, len(own), _BATCH)):
            if kind == "suite":
                tally.suites({f"test_{seed}.py": composing.suite(seed) for seed in batch}, inputs=4)
            else:
                files = {f"script_{seed}.py": composing.script(seed, FAULTS.get(kind)) for seed in batch}
                tally.scripts(files, *((4, kind) if kind in FAULTS else (12,)))
        counts = f"{tally.runs:>8}{tally.values:>8}{tally.known:>8}{tally.exhausted:>9}{len(tally.wrong):>6}"
        print(f"{kind:<16}{len(own):>9}{counts}", flush=True)
        for path, what in tally.wrong.items():
            print(f"  {path}: {what:.200}")
        failures += len(tally.wrong)
    return failures


def error_in(files, fuel):
    try:
        with cpu_limit(CPU_SECONDS):
            list(answers(files, fuel))
    except (Exception, TooSlowError) as error:  # noqa: BLE001 - these are what is counted
        return described(error)
    return ""


def mutants(seeds, options):
    resource.setrlimit(resource.RLIMIT_AS, (ADDRESS_SPACE, ADDRESS_SPACE))
    texts = [dedent(text) for text in PROGRAMS.values() if isinstance(text, str)]
    texts += ["\n".join(dedent(files[path]) for path in files if path.endswith(".py")) for files in SUITES.values()]
    failures = 0
    for seed in seeds:
        original = texts[seed // 2 % len(texts)]
        text = hostile.misuse(seed) if seed % 2 else hostile.mutant(original, seed)
        if error := error_in({"main.py": text}, FUEL // 30):
            failures += 1
            print(f"seed {seed}: {error}", flush=True)
    print(f"{len(seeds)} programs, {failures} internal errors")
    return failures


def _alone(name, fuel):
    resource.setrlimit(resource.RLIMIT_AS, (ADDRESS_SPACE, ADDRESS_SPACE))
    errors = [
        error for files in hostile.apart((hostile.CHEAP | hostile.COSTLY)[name]) if (error := error_in(files, fuel))
    ]
    megabytes = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1000
    print(f"{name:<34}{megabytes:>8.0f}{time.process_time():>7.1f}  {'; '.join(errors)}", flush=True)
    sys.exit(bool(errors))


def bombs(seeds, options):
    print(f"{'case':<34}{'peak MB':>8}{'CPU s':>7}", flush=True)
    failures = 0
    for name in (name for name in hostile.CHEAP | hostile.COSTLY if options.only in name):
        process = multiprocessing.get_context("fork").Process(target=_alone, args=(name, options.fuel))
        process.start()
        process.join()
        if process.exitcode:
            failures += 1
            print(f"FAILED: {name}, with status {process.exitcode}", flush=True)
    return failures


def main():
    ways = {"composed": composed, "mutants": mutants, "hostile": bombs}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("way", choices=ways)
    parser.add_argument("--programs", type=int, default=2000, metavar="N")
    parser.add_argument("--first-seed", type=int, default=0, metavar="N")
    parser.add_argument("--fuel", type=int, default=FUEL, metavar="N", help="for `hostile`: a play's allowance")
    parser.add_argument("--only", default="", metavar="WORD", help="for `hostile`: the cases with this in their name")
    options = parser.parse_args()
    warnings.simplefilter("ignore", SyntaxWarning)
    return ways[options.way](range(options.first_seed, options.first_seed + options.programs), options) > 0


if __name__ == "__main__":
    sys.exit(main())
