"""Ways of writing that real suites have, and that once led the model astray."""

from rules.model.python.record import Exhausted, Result, Trial
from tests.rules.model.python.support import modelled, printed

LARGE_PACKAGE = {f"acme/part_{number}.py": "" for number in range(50)}


def results(files):
    played = modelled(files, "pytest", "test_a.py")
    assert played.all_seen(Exhausted) == []
    return [{ending.result for ending in trial.endings} for trial in played.all_seen(Trial)]


def test_a_large_package_imports_its_own_submodule():
    files = {"acme/__init__.py": "from . import config", "acme/config.py": "CAP = 60"}
    assert printed(LARGE_PACKAGE | files | {"main.py": "import acme\nprint(acme.config.CAP)"}) == ["60"]


def test_many_fixtures_leave_room_for_the_test():
    fixtures = "".join(f"@pytest.fixture(autouse=True)\ndef part_{number}(): yield\n" for number in range(20))
    assert results({"test_a.py": f"import pytest\n{fixtures}def test_a(): pytest.skip()"}) == [{Result.SKIPPED}]


def test_a_walk_through_an_unknown_tree_ends():
    text = """
        import library
        def size(tree): return sum(map(size, tree.values())) if tree.is_map else size(tree.left) + size(tree.right)
        def test_a(): assert size(library.load())
    """
    assert results({"test_a.py": text}) == [{Result.PASSED}]


def test_a_subpackage_imports_the_library_that_it_is_named_after():
    files = {"zoo/__init__.py": "", "zoo/timm/__init__.py": "", "zoo/timm/timm.py": "import timm\nMODEL = timm.resnet"}
    assert results(files | {"test_a.py": "import zoo.timm.timm\ndef test_a(): pass"}) == [{Result.PASSED}]


def test_a_hook_takes_the_next_marker():
    hook = """
        import pytest
        def pytest_runtest_setup(item):
            if next(item.iter_markers("slow"), None): pytest.skip()
    """
    tests = "import pytest\ndef test_a(): pass\n@pytest.mark.slow\ndef test_b(): pass"
    assert results({"conftest.py": hook, "test_a.py": tests}) == [{Result.PASSED}, {Result.SKIPPED}]


def test_a_patch_in_a_large_package_may_have_been_called():
    text = """
        import acme, library
        def test_a(monkeypatch):
            calls = []
            monkeypatch.setattr(acme, "send", lambda data: calls.append(data))
            acme.save(library.tensor())
            assert calls
    """
    files = {"acme/__init__.py": "def send(data): pass\ndef save(data): send(data)", "test_a.py": text}
    assert results(LARGE_PACKAGE | files) == [{Result.PASSED}]


def test_what_is_unknown_about_a_class_or_a_library_is_no_error():
    text = """
        import attr, library
        from unittest import mock
        class Interface: pass
        class Model(library.Base): pass
        @attr.define
        class Shape: rows: int
        def test_a():
            with mock.patch.multiple(library, size=1):
                assert Shape(3).rows and isinstance(Model(), Interface)
    """
    assert results({"test_a.py": text}) == [{Result.PASSED}]
