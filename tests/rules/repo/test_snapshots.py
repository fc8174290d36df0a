import codecs

import pytest

from rules.core.errors import UnreadableError
from rules.core.finding import Edit
from rules.core.place import Place
from rules.core.text import decode
from rules.core.values import HOLE, ROOT
from rules.repo import edits
from rules.repo.git import Repository
from rules.repo.snapshot import Snapshot
from rules.repo.worktree import working_tree
from rules.syntax.yaml_nodes import parse_yaml
from tests.repos import change_of, commit, git, project_of, write

SAVED = {
    "lf": lambda text: text.encode(),
    "crlf": lambda text: text.replace("\n", "\r\n").encode(),
    "cr": lambda text: text.replace("\n", "\r").encode(),
    "bom": lambda text: codecs.BOM_UTF8 + text.encode(),
    "utf-16": lambda text: text.encode("utf-16"),
    "latin-1": lambda text: text.encode("latin-1"),
}


@pytest.mark.parametrize("save", SAVED.values(), ids=SAVED)
def test_a_file_reads_the_same_and_is_edited_as_it_was_saved(save):
    assert decode(save("a\né\nc")) == "a\né\nc"
    changes = [Edit("f", 1, 1, "x\ny\n"), Edit("f", 3, 3, "z\n")]
    assert edits.apply(save("a\né\nc"), changes) == save("x\ny\né\nz")


def test_a_link_is_followed_only_inside_the_snapshot(tmp_path):
    (tmp_path / "secret").write_text("outside")
    folder = tmp_path / "repo"
    commit(folder.mkdir() or folder, {"ci/real.sh": "inside"})
    for name, target in {"in": "ci/real.sh", "up": "../secret", "abs": tmp_path / "secret", "loop": "loop"}.items():
        (folder / name).symlink_to(target)
    with Repository(folder) as repo:
        snapshot = Snapshot(repo, commit(folder, {}))
        assert snapshot.read("in") == b"inside"
        for name in ("up", "abs", "loop"):
            with pytest.raises(UnreadableError, match="symbolic link"):
                snapshot.read(name)


def test_a_blob_that_the_clone_lacks_is_named(tmp_path):
    head = commit(tmp_path, {"a": f"gone from {tmp_path}", "b": "here"})
    blob = git(tmp_path, "rev-parse", "HEAD:a")
    (tmp_path / ".git/objects" / blob[:2] / blob[2:]).unlink()
    with Repository(tmp_path) as repo:
        with pytest.raises(UnreadableError, match="missing from the clone"):
            Snapshot(repo, head).read("a")
        assert Snapshot(repo, head).read("b") == b"here"


def test_the_working_tree_is_read_without_running_a_filter_or_writing_to_the_repository(tmp_path):
    commit(tmp_path, {"kept": "1", "edited": "1", "removed": "1", ".gitignore": "ignored"})
    git(tmp_path, "config", "filter.mark.clean", "touch ran")
    git(tmp_path, "config", "filter.mark.required", "true")
    write(tmp_path, {"edited": "2", "removed": None, "new": "3", "ignored": "4", ".gitattributes": "* filter=mark"})
    before = sorted((tmp_path / ".git").rglob("*"))
    with Repository(tmp_path) as repo, working_tree(repo) as tree:
        snapshot = Snapshot(repo, tree)
        assert {path: snapshot.read(path) for path in snapshot.paths if path[0] != "."} == {
            "kept": b"1",
            "edited": b"2",
            "new": b"3",
        }
    assert not (tmp_path / "ran").exists()
    assert sorted((tmp_path / ".git").rglob("*")) == before


def test_hunks_have_three_lines_of_context():
    lines = [f"{n}\n" for n in range(1, 41)]
    head = [*lines[:9], "x\n", *lines[10:29], *lines[30:]]
    with change_of({"f": "".join(head)}, {"f": "".join(lines)}) as change:
        assert [n for n in range(1, 40) if change.diff.in_hunk(Place.at("f", n))] == [*range(7, 14), *range(27, 33)]
        assert not change.diff.in_hunk(Place("f", 10, 28))
        assert change.diff.head_line("f", 35) == 34


@pytest.mark.parametrize(
    ("word", "cwd", "found"),
    [
        ("../ci/run.sh", "tests", "ci/run.sh"),
        (f"{ROOT}/ci/run.sh", None, "ci/run.sh"),
        (f"{HOLE}/ci/run.sh", "", "ci/run.sh"),
        ("/workspace/ci/run.sh", "", "ci/run.sh"),
        (f"{HOLE}/run.sh", "", None),
        ("run.sh", "", None),
    ],
)
def test_locating_a_file(word, cwd, found):
    with project_of({"ci/run.sh": "", "qa/run.sh": ""}) as project:
        assert project.locate(word, cwd) == found


def test_yaml_keeps_lines_and_merges():
    document = parse_yaml("a.yml", "base: &base {on: 007}\njob:\n  <<: *base\n  run: |\n    a\n    b\nlast: ~\n")
    assert (document["job"]["on"].text, document["job"]["run"].place) == ("007", Place("a.yml", 5, 6))
    assert not document["last"]["anything"]


@pytest.mark.parametrize(
    ("text", "reason"),
    [
        ("[" * 5000, "nest"),
        ("a0: &a0 [x]\n" + "".join(f"a{n + 1}: &a{n + 1} [{f'*a{n},' * 9}]\n" for n in range(9)), "aliases expanded"),
    ],
    ids=["brackets", "aliases"],
)
def test_hostile_yaml_is_refused(text, reason):
    with pytest.raises(UnreadableError, match=reason):
        parse_yaml("a.yml", text)


def test_the_files_below_a_folder():
    with project_of(dict.fromkeys(["a.txt", "a/b/c", "a/d", "a0", "ab/e"], "")) as project:
        assert project.below("a") == ["a/b/c", "a/d"]
