"""A test helper that the harness already has."""

from collections.abc import Iterator

from rules.checks.rule import Example, Rule, at_each
from rules.core.finding import Decision, Defect, Severity
from rules.core.prose import code
from rules.facts.twins import Twin, function_names, twins_in
from rules.facts.view import View


def sites(view: View) -> Iterator[Twin]:
    change = view.change
    for path in view.harness_files(".py"):
        twins = list(twins_in(view.project, path))
        # Importing a helper makes those that it calls needless too.
        needless = {name for twin in twins for name in twin.calls - {twin.name}}
        # A helper that was there before is no copy, even if the harness now gains its twin.
        older = function_names(change.base, change.diff.base_path(path)) if twins and change else set()
        yield from (twin for twin in twins if twin.name not in needless | older)


def judge(twin: Twin, view: View) -> Iterator[Defect]:
    there = twin.original_place.noted("the harness's own")
    remedy = "Delete this one and use that fixture" if there.path.endswith("conftest.py") else "Import that one"
    yield Defect(
        place=twin.place,
        symbol=twin.name,
        subject=twin.original,
        kind="copy",
        message=f"{code(twin.name)} repeats {code(twin.original)} at {code(there)}. "
        f"{remedy}, so that a fix reaches both?",
        gist=f"{code(twin.name)} repeats a helper of {code(there.path)}",
        related=(there,),
        blame=(twin.extent,),
        decision=Decision.PRECAUTION if twin.is_of_a_script else None,
        rests_on=twin.gaps,
    )


_HELPER = """
    import os

    PREFIX = "SUITE_"


    def {name}(name, default):
        raw = os.environ.get(PREFIX + name, "").strip()
        if not raw:
            return default
        return int(raw)
"""

RULE = Rule(
    id="copied-helper",
    severity=Severity.NIT,
    summary="A new test helper repeats one in a harness module that it could import",
    explanation="""
        Two copies of a helper drift apart: one learns to check the SKIP line and the other does not. The rule compares
        a new function with those of the shared modules beside and above its file, such as `harness.py` and `utils.py`.
        Names of locals, docstrings, messages and formatting do not count. It is a note where the original's file is a
        script of its own.
    """,
    stays_quiet="""
        - Bodies of fewer than three statements, or of a few short ones.
        - Moved code, and a helper that was there before the harness gained its twin.
        - Test functions, and plain functions of a `conftest.py`, which are not meant to be imported.
        - A harness module that imports another framework than the test does, such as torch for a test of JAX, or that
          puts fakes into `sys.modules`.
    """,
    flagged=Example(
        base={"tests/harness.py": _HELPER.format(name="int_setting")},
        files={"tests/test_sizes.py": _HELPER.format(name="_setting")},
        at="tests/test_sizes.py:6",
    ),
    quiet=Example(
        base={"tests/harness.py": _HELPER.format(name="int_setting")},
        files={"tests/test_sizes.py": "from harness import int_setting\n"},
    ),
    hidden=Example(
        files={
            "tests/test_sizes.py": _HELPER.format(name="_setting").replace(
                'PREFIX = "SUITE_"', "from site_settings import PREFIX"
            )
        }
    ),
    check=at_each(sites, judge),
    compares=True,
)
