import pytest

from tests.repos import review


def suite(rows, mark=""):
    header = f"import pytest, far\n{mark}\n@pytest.mark.parametrize('rows', {rows})\n"
    return {"tests/test_rows.py": f"{header}def test_rows(rows):\n    assert rows\n"}


def check(files, document, before="range(20)"):
    return review(files, suite(before) | {"README.md": document}, "stale-timing-claim")


@pytest.mark.parametrize(
    "document",
    [
        "```\npytest tests  # about 7 min\n```\n",
        "```\n# The quick suite (~7 min on one card):\n$ python -m pytest -n 4\n```\n",
        "| `pytest tests/test_rows.py` | 7 minutes |\n",
        "The suite takes 7 min:\n\n```sh\nGPUS=2 pytest\n```\n",
    ],
)
def test_figure_that_stays_while_the_count_moves(document):
    (finding,) = check(suite("range(30)"), document).findings
    assert str(finding.place) == "tests/test_rows.py:3"
    assert all(part in finding.message for part in ("from 20 to 30", "+50%", "7 min"))


def test_mark_that_shrinks_the_selection():
    (finding,) = check(suite("range(20)", "@pytest.mark.slow"), '`pytest -m "not slow"` takes 7 min.\n').findings
    assert "from 20 to 0" in finding.message


@pytest.mark.parametrize(
    ("files", "document"),
    [
        (suite("range(24)"), "pytest  # 7 min\n"),
        (suite("range(30)") | {"README.md": "pytest  # 9 min\n"}, "pytest  # 7 min\n"),
        (suite("range(30)"), "pytest -k other  # 7 min\n"),
        (suite("range(30)"), "pytest --timeout 60  # times out after 1 min\n"),
        (suite("range(30)"), "```\npytest -k other  # 7 min\npytest\n```\n"),
    ],
)
def test_quiet(files, document):
    assert check(files, document).findings == []


def test_unknown_count_is_undecided():
    report = check(suite("far.ROWS"), "pytest  # 7 min\n")
    assert (report.findings, len(report.undecided)) == ([], 1)
