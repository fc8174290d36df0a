"""Plays the cheap hostile programs under a cap on memory. Prints their answers, and what the process did meanwhile."""

import json
import resource
import sys

from rules.core.marks import gaps_in
from tests.rules.model.python import composing, hostile
from tests.rules.model.python.support import on_fuel, project_with

ADDRESS_SPACE = 2 << 30
_FUEL = 600
_ORDERLESS = """
words = {"all", "gather", "reduce", "scatter"}
print(list(words), fnmatch.filter(words, "*e*"), "-".join(words | {"a"}), words, max(words, key=len), words.pop())
"""


def answers(files, fuel):
    for program in ["python", *["pytest"] * ("test_" in files["main.py"])]:
        outcome, play = on_fuel(project_with(files), program, fuel)
        gaps = [f"{gap.place} {gap.reason}" for line in outcome.stdout[:9] for gap in gaps_in(line.marks)]
        yield [line.data[:200] for line in outcome.stdout[:99]], outcome.status.code, gaps, play.fuel


def _is_the_models_own(event, arguments):
    """It reads its restated modules, and Python loads these parts of itself on demand."""
    if event == "import":
        return arguments[0] in ("unicodedata", "encodings.utf_8_sig", "encodings.ascii", "encodings.latin_1")
    if event == "open":
        return str(arguments[0]).endswith((".py", ".pyc"))
    if event == "exec":
        return "/encodings/" in arguments[0].co_filename
    return event == "os.listdir" and str(arguments[0]).startswith(sys.base_prefix)


def main():
    programs = [files for program in (*hostile.CHEAP.values(), _ORDERLESS) for files in hostile.apart(program)]
    programs += [{"main.py": composing.script(seed)} for seed in range(5)]
    events = []

    def audit(event, arguments):
        is_watched = event.partition(".")[0] in ("import", "exec", "open", "os", "subprocess", "socket", "glob")
        if is_watched and not _is_the_models_own(event, arguments):
            events.append(f"{event} {arguments[0]}")

    resource.setrlimit(resource.RLIMIT_AS, (ADDRESS_SPACE, ADDRESS_SPACE))
    sys.addaudithook(audit)
    found = [list(answers(files, _FUEL)) for files in programs]
    print(json.dumps({"answers": found, "events": events}))


if __name__ == "__main__":
    main()
