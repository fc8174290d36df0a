"""The engine, driven by a rule of the test's own: every line that starts with BAD is a defect."""

import pytest
from msgspec.structs import replace

from rules.core.finding import Defect, Edit, Severity, Undecided
from rules.core.options import Options
from rules.core.place import Place
from rules.engine import reviewing as engine
from rules.engine.catalog import rule_named
from rules.engine.report import Unread
from tests.repos import change_of, places

FILLER = "".join(f"line_{n} = {n}\n" for n in range(20))


def bad_lines(fix=None, kind=""):
    def check(view):
        for path in view.files:
            for line, text in enumerate(view.project.lines(path), 1):
                if text.startswith("UNSURE"):
                    yield Undecided(path=path, reason="unsure")
                if text.startswith("BAD"):
                    name, _, size = text.partition("#")[0].partition(" = ")
                    edits = (Edit(path, line, line, fix),) if fix else ()
                    yield Defect(
                        place=Place.at(path, line),
                        symbol="",
                        subject=name,
                        message="m",
                        gist="g",
                        magnitude=int(size),
                        fix=edits,
                        kind=kind,
                    )

    return replace(rule_named("silent-skip"), check=check)


def check(files, base=None, rule=None, options=None):
    with change_of(files, base, options) as change:
        return engine.check(change, [rule or bad_lines()])


@pytest.mark.parametrize(("head", "found"), [("\n\n\nBAD = 2\n", []), ("BAD = 1\n", []), ("BAD = 3\n", ["a.py:1"])])
def test_only_what_is_new_or_worse_is_reported(head, found):
    assert places(check({"a.py": head}, {"a.py": "BAD = 2\n"})) == found


def test_a_fingerprint_survives_moved_lines_and_a_rename():
    base = {"a.py": FILLER}
    [first] = check({"a.py": f"BAD = 1\n{FILLER}"}, base).findings
    [second] = check({"a.py": None, "moved/b é.py": f"{FILLER}BAD = 1\n"}, base).findings
    assert (second.fingerprint, str(second.place), second.inline) == (first.fingerprint, "moved/b é.py:21", True)


def test_unknown_at_the_base_does_not_make_old_code_new():
    def hidden_while_unsure(view):
        found = list(bad_lines().check(view))
        return [each for each in found if isinstance(each, Undecided)] or found

    rule = replace(bad_lines(), check=hidden_while_unsure)
    base = {"a.py": f"UNSURE\n{FILLER}BAD = 1\n"}
    assert places(check({"a.py": f"{FILLER}BAD = 1\nx = 1\nBAD2 = 1\n"}, base, rule)) == ["a.py:23"]


def test_files_that_cannot_be_read_are_listed_and_the_rest_is_reviewed():
    report = check({"a.py": "BAD = 1", "binary.py": b"\0\1", "huge.py": b"#" * 1_000_001})
    assert places(report) == ["a.py:1"]
    assert report.unread == [Unread("binary.py", "binary"), Unread("huge.py", "over the 1 MB limit")]


def test_a_crash_is_named_and_the_other_rules_still_report():
    def crash(view):
        yield view.project.text("a.py") / 0

    with change_of({"a.py": "BAD = 1"}) as change:
        report = engine.check(change, [replace(bad_lines(), id="never-run", check=crash), bad_lines()])
    assert places(report) == ["a.py:1"]
    assert [(error.rule, error.path) for error in report.errors] == [("never-run", "a.py")]
    assert not report.complete


def test_options_exclude_paths_and_set_severities():
    options = Options(exclude=("old/",), severities={"silent-skip": Severity.NIT})
    [finding] = check({"a.py": "BAD = 1", "old/b.py": "BAD = 1"}, options=options).findings
    assert (finding.place.path, finding.severity) == ("a.py", Severity.NIT)


def test_a_habit_is_reported_once_and_keeps_its_parts():
    report = check({"a.py": "BAD1 = 1\nBAD2 = 1\nBAD3 = 1\n"}, rule=bad_lines(kind="k"))
    assert [place.line for finding in report.findings for place in (finding.place, *finding.related)] == [1, 2, 3]
    assert [[part.identity.subject for part in finding.parts] for finding in report.findings] == [
        ["BAD1", "BAD2", "BAD3"]
    ]


@pytest.mark.parametrize(
    "text",
    [
        "BAD = 1  # skipjack: ignore[silent-skip] known\n",
        "#Skipjack : Ignore[ never-run, Silent_Skip ] known\n\nBAD = 1\n",
    ],
)
def test_an_ignore_comment_silences_its_line_and_is_listed(text):
    report = check({"a.py": f"{text}BAD2 = 1\n"})
    assert [finding.identity.subject for finding in report.findings] == ["BAD2"]
    assert [(added.place.line, added.reason) for added in report.suppressions] == [(1, "known")]


def test_an_old_ignore_is_not_listed_until_it_moves_to_other_code():
    base = {"a.py": "BAD = 1  # skipjack: ignore[silent-skip]\n"}
    assert check({"a.py": f"{FILLER}{base['a.py']}"}, base).suppressions == []
    assert len(check({"a.py": "BAD2 = 1  # skipjack: ignore[silent-skip]\n"}, base).suppressions) == 1


def test_an_ignore_in_a_string_is_no_comment():
    assert places(check({"a.py": "x = '''\n# skipjack: ignore[silent-skip]\nBAD = 1\n'''\n"})) == ["a.py:3"]


def test_a_suggestion_keeps_the_line_ends():
    [finding] = check({"a.py": b"x = 1\r\nBAD = 1\r\n"}, rule=bad_lines("GOOD = x\n")).findings
    assert finding.suggestion == Edit("a.py", 2, 2, "GOOD = x\r\n")


@pytest.mark.parametrize(
    "fix", ["GOOD = (\n", "GOOD = undefined\n", "BAD = 2\n", "BAD2 = 1\n"], ids=["syntax", "name", "stays", "new"]
)
def test_a_fix_that_fails_its_trial_is_not_offered(fix):
    [finding] = check({"a.py": "BAD = 1\n"}, rule=bad_lines(fix)).findings
    assert (finding.suggestion, finding.fix) == (None, ())


def test_a_defect_that_only_moved_is_not_new_but_its_copy_is():
    line = "BAD_AND_LONG_ENOUGH = 1\n"
    base = {"a.py": f"{FILLER}{line}"}
    moved = check({"a.py": FILLER, "b.py": line}, base)
    assert (places(moved), [doubt.path for doubt in moved.undecided]) == ([], ["b.py"])
    assert places(check({"b.py": line}, base)) == ["b.py:1"]
