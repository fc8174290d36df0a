import pytest

from tests.repos import places, review

PARSER = """
    import yaml
    DEFAULT = "ci/lanes.yaml"
    def read(path=DEFAULT):
        return yaml.safe_load(open(path))
"""
TEST = 'from lanes import read\ndef test_reads(tmp_path):\n    assert read(tmp_path / "lanes.yaml")\n'
BASE = {"ci/lanes.yaml": "- a\n- b\n", "ci/lanes.py": PARSER, "ci/test_lanes.py": TEST}
ADDED = {"ci/lanes.yaml": "- a\n- b\n- c\n"}


def test_an_entry_is_added_to_a_list_that_no_test_loads():
    assert places(review(ADDED, BASE, "untested-config")) == ["ci/lanes.yaml:3"]


def test_the_list_reaches_its_parser_through_a_variable():
    runner = 'LIST="${LIST:-$HERE/lanes.yaml}"\npython3 "$HERE/lanes.py" "$LIST"\n'
    base = {**BASE, "ci/lanes.py": "def read(path): ...\n", "ci/run.sh": runner}
    assert places(review(ADDED, base, "untested-config")) == ["ci/lanes.yaml:3"]


@pytest.mark.parametrize(
    "change",
    [
        {**ADDED, "ci/test_lanes.py": None},
        {**ADDED, "ci/test_lanes.py": f"{TEST}def test_default():\n    assert read()\n"},
        {**ADDED, "ci/test_lanes.py": f'{TEST}def test_all():\n    assert all(map(read, HERE.glob("*.yaml")))\n'},
        {"ci/lanes.yaml": "# nightly\n- a\n-   b\n"},
        {"ci/lanes.yaml": "- a\n"},
    ],
    ids=["no tests", "default path", "listing", "layout", "removal"],
)
def test_quiet(change):
    assert places(review(change, BASE, "untested-config")) == []


def test_the_parser_is_run_as_a_module():
    base = {**BASE, "ci/lanes.py": "def read(path): ...\n", "ci/run.sh": "python -m ci.lanes --list=ci/lanes.yaml\n"}
    assert places(review(ADDED, base, "untested-config")) == ["ci/lanes.yaml:3"]


def test_a_call_with_no_path_loads_the_shipped_list():
    parser = 'class Names:\n    LIST = "ci/lanes.yaml"\n'
    parser += "def read(path=None):\n    return open(path or Names.LIST).read()\n"
    assert review(ADDED, BASE | {"ci/lanes.py": parser}, "untested-config").findings
    test = {"ci/test_lanes.py": "from lanes import read\nLANES = read()\ndef test_lane(): ...\n"}
    assert not review(ADDED, BASE | {"ci/lanes.py": parser} | test, "untested-config").findings


def test_what_the_library_parses_is_no_list_of_ci():
    base = {"tests/job/recipe.yaml": "a: 1\n", "tests/job/run.sh": "python acme/lanes.py tests/job/recipe.yaml\n"}
    base |= {
        "acme/lanes.py": "def read(path): ...\n",
        "tests/test_lanes.py": TEST.replace("lanes.yaml", "x").replace("lanes", "acme.lanes"),
    }
    edit = {"tests/job/recipe.yaml": "a: 2\n"}
    assert review(edit, base, "untested-config").findings
    assert not review(edit, base | {"acme/__init__.py": ""}, "untested-config").findings


def test_a_librarys_module_of_the_same_name_is_not_the_parser():
    test = {"ci/test_lanes.py": "import torch.lanes\ndef test_it(): ...\n"}
    assert not review(ADDED, BASE | test, "untested-config").findings


def test_a_helper_of_the_tests_is_no_lanes_parser():
    base = {"ci/lanes.yaml": "- a\n", "tests/lanes.py": PARSER, "tests/test_lanes.py": TEST}
    assert review(ADDED, base, "untested-config").findings == []
