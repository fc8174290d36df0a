from textwrap import dedent

import pytest

from rules.core.options import Options
from tests.repos import places, review

PROJECT = {
    "kernels/__init__.py": "import torch\nfrom .ops import gemm",
    "kernels/tuning.py": "def tune(): ...",
    "kernels/ops.py": "def gemm(): ...\ndef is_supported(): ...\nclass Engine:\n    def step(self): ...",
    "kernels/fancy/__init__.py": "from .impl import run",
    "kernels/fancy/impl.py": "import cutlass\ndef run(): ...",
}
HEADER = "import contextlib, os, subprocess, time, urllib.request, sys, unittest\nimport pytest, torch\n"
FLAGGED = {
    "call": """
        from kernels import gemm
        def test_a():
            try:
                gemm()
            except RuntimeError as error:
                pytest.skip(str(error))
    """,
    "method of a fixture, unittest style": """
        from kernels.ops import Engine
        @pytest.fixture
        def engine():
            return Engine()
        def test_a(engine):
            try:
                engine.step()
            except:
                raise unittest.SkipTest("no")
    """,
    "named error, and the rest too": """
        import kernels
        def test_a():
            try:
                kernels.gemm()
            except Exception as error:
                if "sm90" in str(error):
                    pytest.skip("needs sm90")
                else:
                    pytest.skip("something else")
    """,
    "own import": """
        try:
            from kernels.tuning import tune
            HAVE = True
        except ImportError:
            HAVE = False
        @unittest.skipUnless(HAVE, "no kernels")
        class TestA(unittest.TestCase): ...
    """,
    "own extension": 'ext = pytest.importorskip("kernels._C")',
    "own backend drops out of the parameters": """
        backends = ["plain"]
        with contextlib.suppress(Exception):
            import cutlass
            from kernels.fancy import run
            backends.append(run)
        @pytest.mark.parametrize("backend", backends)
        def test_a(backend): ...
    """,
    "probe in a helper": """
        def gpus():
            try:
                return len(subprocess.check_output(["nvidia-smi", "-L"]).splitlines())
            except (OSError, subprocess.CalledProcessError):
                return 0
        needs_two = pytest.mark.skipif(gpus() < 2, reason="two")
    """,
    "pipeline that exits 0": """
        CARDS = int(subprocess.check_output("rocm-smi -i | wc -l", shell=True))
        def test_a():
            if CARDS < 2:
                pytest.skip("two")
    """,
    "unchecked probe": """
        def cards():
            done = subprocess.run(["nvidia-smi", "-L"], capture_output=True, text=True)
            return done.stdout.count("GPU") if done.returncode == 0 else 0
        pytestmark = pytest.mark.skipif(not cards(), reason="none")
    """,
    "build status": """
        @pytest.fixture
        def binary():
            done = subprocess.run(["nvcc", "a.cu"])
            if done.returncode != 0:
                pytest.skip("cannot build")
    """,
    "server": """
        def wait_until_healthy():
            deadline = time.monotonic() + 60
            while time.monotonic() < deadline:
                with contextlib.suppress(urllib.error.URLError):
                    urllib.request.urlopen("http://127.0.0.1:8000/health")
                    return True
            return False
        @pytest.fixture
        def server():
            process = subprocess.Popen([sys.executable, "-m", "kernels.serve"])
            if not wait_until_healthy():
                pytest.skip("no server")
            yield process
    """,
    "script that exits 0": """
        import kernels
        try:
            kernels.gemm()
        except Exception:
            sys.exit(0)
    """,
    "script that prints a skip": """
        import kernels
        if __name__ == "__main__":
            try:
                kernels.gemm()
            except Exception:
                print("Skipping gemm")
    """,
    "decorator": """
        def tolerant(test):
            def wrapper(*args):
                try:
                    return test(*args)
                except RuntimeError:
                    pytest.skip("failed")
            return wrapper
    """,
    "context manager": """
        @contextlib.contextmanager
        def tolerant():
            try:
                yield
            except Exception:
                pytest.skip("failed")
    """,
    "count kept in an attribute": """
        class TestA(unittest.TestCase):
            def setUp(self):
                try:
                    self.cards = torch.cuda.device_count()
                except Exception:
                    self.cards = 0
            def test_a(self):
                if self.cards < 2:
                    self.skipTest("two")
    """,
    "one of several probes, given to a helper that skips": """
        def gpus():
            for command in (["amd-smi", "list"], ["rocminfo"]):
                try:
                    return subprocess.check_output(command).count(b"GPU")
                except Exception:
                    continue
            return 0
        def require(have):
            if have < 2:
                pytest.skip("two")
        def test_a():
            require(gpus())
    """,
    "compiled function under test": """
        import kernels
        def test_a():
            fast = torch.compile(kernels.gemm)
            for size in (1, 2):
                try:
                    out = fast(size)
                except Exception:
                    continue
                assert out
    """,
    "build in a helper": """
        def built():
            return subprocess.run([os.environ.get("NVCC", "nvcc"), "-c", "a.cu"]).returncode == 0
        def test_a():
            if not built():
                pytest.skip("cannot build")
    """,
    "count that may be None on the way": """
        def count():
            try:
                return gpus_in(subprocess.check_output(["nvidia-smi", "-L"]))
            except Exception:
                return 0
        def test_a():
            given = count()
            if (None if given is None else given) < 2:
                pytest.skip("two")
    """,
    "server whose port stays shut": """
        import socket
        @pytest.fixture
        def server():
            process = subprocess.Popen(["kernels-server"])
            with socket.socket() as probe:
                if probe.connect_ex(("127.0.0.1", 8000)) != 0:
                    pytest.skip("no server")
    """,
    "server that is polled in vain": """
        @pytest.fixture
        def server():
            process = subprocess.Popen(["kernels-server"])
            for _ in range(9):
                if process.poll() is None:
                    break
            else:
                pytest.skip("gave up")
    """,
}
QUIET = {
    "an error that the test expects": """
        import kernels
        def test_a():
            try:
                kernels.gemm()
                assert torch.equal(1, 2)
                raise AssertionError("it should have refused")
            except AssertionError:
                pass
    """,
    "the fallback lets the test run": """
        def cards():
            try:
                return torch.cuda.device_count()
            except Exception:
                return None
        def test_a():
            found = cards()
            if found is not None and found < 2:
                pytest.skip("two")
    """,
    "importorskip of a Python module": 'pytest.importorskip("kernels.tuning")',
    "a guard that says why": """
        try:
            from kernels._C import gemm
        except Exception:  # the import needs a GPU
            pytest.skip("cannot import", allow_module_level=True)
    """,
    "a feature that a healthy card may lack": """
        try:
            LINKS = subprocess.check_output(["nvidia-smi", "nvlink", "--status"])
        except subprocess.CalledProcessError:
            LINKS = ""
        pytestmark = pytest.mark.skipif(not LINKS, reason="no links")
    """,
    "a question about the machine": """
        import kernels
        def on_hopper():
            try:
                return kernels.target().startswith("sm90")
            except RuntimeError:
                return False
        pytestmark = pytest.mark.skipif(not on_hopper(), reason="Hopper")
    """,
    "own module beside the package that it needs": """
        try:
            import cutlass
            from kernels.fancy import run
        except ImportError:
            pytest.skip("no cutlass", allow_module_level=True)
    """,
    "own module that says whether it is available": """
        try:
            from kernels import ops
        except ImportError:
            ops = None
        pytestmark = pytest.mark.skipif(ops is None or not ops.is_available(), reason="not built")
    """,
    "own package, of which a module is imported plainly": """
        from kernels.ops import gemm
        kernels = pytest.importorskip("kernels")
    """,
    "a helper re-raises the other errors": """
        import kernels
        def only_unsupported(error):
            if "not supported" not in str(error):
                raise error
        def test_a():
            try:
                kernels.gemm()
            except RuntimeError as error:
                only_unsupported(error)
                pytest.skip("not supported")
    """,
    "count that guards the import of torch": """
        def gpus():
            try:
                import torch
                return torch.cuda.device_count()
            except Exception:
                return 0
        pytestmark = pytest.mark.skipif(gpus() < 2, reason="two")
    """,
    "JAX's own way to say that there is no GPU": """
        import jax
        try:
            CARDS = jax.devices("gpu")
        except RuntimeError:
            CARDS = []
        pytestmark = pytest.mark.skipif(not CARDS, reason="none")
    """,
    "honest count": 'pytestmark = pytest.mark.skipif(torch.cuda.device_count() < 2, reason="two")',
    "optional import": """
        try:
            import flash_attn
        except Exception:
            pytest.skip("no flash_attn", allow_module_level=True)
    """,
    "own module that needs an optional package": 'pytest.importorskip("kernels.fancy")',
    "own module that is also imported without a guard": """
        from kernels.ops import Engine
        try:
            from kernels.ops import gemm
        except ImportError:
            pytest.skip("too old", allow_module_level=True)
    """,
    "a constant's stand-in": """
        try:
            from kernels.ops import VERSION_ERROR
        except Exception:
            VERSION_ERROR = "matches nothing"
        def test_a(message):
            if VERSION_ERROR in message:
                pytest.skip("too old")
    """,
    "one named message": """
        import kernels
        def test_a():
            try:
                kernels.gemm()
            except RuntimeError as error:
                if "sm90" in str(error):
                    pytest.skip("needs sm90")
                raise
    """,
    "one named error": """
        import kernels
        def test_a():
            try:
                kernels.gemm()
            except (NotImplementedError, torch.OutOfMemoryError):
                pytest.skip("not here")
    """,
    "fallback that feeds no skip": """
        try:
            NAME = subprocess.check_output(["nvidia-smi", "-L"])
        except Exception:
            NAME = ""
        print(NAME)
    """,
    "skip code": """
        def test_a():
            done = subprocess.run(["./build/a"])
            if done.returncode == 77:
                pytest.skip("it says so")
            assert done.returncode == 0
    """,
    "someone else's server": """
        @pytest.fixture
        def server():
            process = subprocess.Popen(["redis-server"])
            if not wait_until_healthy():
                pytest.skip("no redis")
    """,
}


def reviewed(text, **options):
    return review({"tests/test_a.py": HEADER + dedent(text)}, PROJECT, "silent-skip", Options(**options))


@pytest.mark.parametrize("text", FLAGGED.values(), ids=FLAGGED)
def test_flagged(text):
    assert len(reviewed(text).findings) == 1


@pytest.mark.parametrize("text", QUIET.values(), ids=QUIET)
def test_quiet(text):
    assert reviewed(text).findings == []


@pytest.mark.parametrize(
    "files",
    [
        {"tests/test_b.py": "from kernels.tuning import tune"},
        {"CMakeLists.txt": 'option(BUILD_TUNING "the tuner" OFF)'},
        {"pyproject.toml": "", "tests/pyproject.toml": ""},
    ],
    ids=["imported plainly elsewhere", "build switch", "installed apart"],
)
def test_a_guarded_import_that_is_excused_by_other_files(files):
    assert (
        review({"tests/test_a.py": HEADER + dedent(FLAGGED["own import"])}, PROJECT | files, "silent-skip").findings
        == []
    )


def test_files_that_are_not_collected():
    conftest = 'try:\n    import kernels._C\nexcept ImportError:\n    collect_ignore = ["test_native.py"]\n'
    base = PROJECT | {"tests/test_native.py": "def test_it(): ...\n"}
    assert places(review({"tests/conftest.py": conftest}, base, "silent-skip")) == ["tests/conftest.py:3"]


def test_the_message_names_the_error_that_is_caught():
    assert "`gemm` raises any `RuntimeError`," in reviewed(FLAGGED["call"]).findings[0].message


def test_the_projects_own_probe():
    text = FLAGGED["probe in a helper"].replace("nvidia-smi", "list-cards")
    assert (len(reviewed(text).findings), len(reviewed(text, probes=("list-cards",)).findings)) == (0, 1)


def test_the_first_skip_on_an_old_fallback_is_blamed_and_the_second_is_not():
    helper, _, use = (HEADER + dedent(FLAGGED["probe in a helper"])).partition("needs_two")
    test = f"import pytest\nfrom utils import gpus\nneeds_two{use}"
    base = {"tests/utils.py": helper}
    assert places(review({"tests/test_a.py": test}, base, "silent-skip")) == ["tests/test_a.py:3"]
    assert places(review({"tests/test_b.py": test}, base | {"tests/test_a.py": test}, "silent-skip")) == []


def test_one_comment_for_the_same_slip_in_many_files():
    files = {f"tests/test_{name}.py": HEADER + dedent(FLAGGED["call"]) for name in "abc"}
    [finding] = review(files, PROJECT, "silent-skip").findings
    assert finding.message.endswith("The same holds in 2 more places in this change.")
    assert [part.place.path for part in finding.parts] == list(files)


def test_a_project_in_a_namespace_package():
    project = {"acme/kernels/__init__.py": "def gemm(): ..."}
    text = HEADER + dedent(FLAGGED["call"]).replace("from kernels", "from acme.kernels")
    assert review({"tests/test_a.py": text}, project, "silent-skip").findings


def test_a_script_that_a_helper_launches():
    text = HEADER + "run_command = subprocess.check_call\n"
    text += "def test_a():\n    try:\n        run_command(['python', 'tools/prepare.py'])\n"
    text += "    except Exception:\n        pytest.skip('no data')\n"
    assert (
        "the launch of `python tools/prepare.py`"
        in review({"tests/test_a.py": text}, PROJECT, "silent-skip").findings[0].message
    )


@pytest.mark.parametrize(("ending", "count"), [("shutil.rmtree('out')", 1), ("shutil.rmtree('out'); raise", 0)])
def test_a_catch_all_around_the_launch_that_is_the_test(ending, count):
    text = f"{HEADER}def test_a():\n    try:\n        subprocess.run(['bash', 'train.sh'], check=True)\n"
    text += f"    except:\n        {ending}\n"
    assert len(review({"tests/test_a.py": text}, PROJECT, "silent-skip").findings) == count


def test_a_subpackage_of_a_namespace_is_no_namesake_of_a_library():
    test = """
        import pytest
        try:
            from widgets.models import newest
        except ImportError:
            pytest.skip("too old", allow_module_level=True)
        """
    assert not review({"tests/test_a.py": test}, {"src/acme/widgets/__init__.py": ""}, "silent-skip").findings
    assert review({"tests/test_a.py": test}, {"src/widgets/__init__.py": ""}, "silent-skip").findings


def test_a_folder_of_tests_that_is_named_for_a_library():
    test = """
        import pytest
        from hub import fetch
        def test_it():
            try:
                fetch("model")
            except Exception:
                pytest.skip("no model")
        """
    assert not review({"tests/test_a.py": test}, {"tests/hub/__init__.py": ""}, "silent-skip").findings
    assert review({"tests/test_a.py": test}, {"hub/__init__.py": ""}, "silent-skip").findings


def test_an_import_that_a_script_makes_with_no_guard():
    test = "import pytest\npytest.importorskip('acme._fast')\n"
    assert review({"tests/test_a.py": test}, {"acme/__init__.py": ""}, "silent-skip").findings
    base = {"acme/__init__.py": "", "ci/run.sh": "python -c 'import acme._fast'\n"}
    assert not review({"tests/test_a.py": test}, base, "silent-skip").findings


@pytest.mark.parametrize(("caught", "count"), [("pytest.skip.Exception", 0), ("Exception", 1)])
def test_the_error_of_a_skip_is_no_catch_all(caught, count):
    test = f"import pytest\nfrom acme import gemm\ndef test_a():\n    try:\n        gemm()\n    except {caught}:\n"
    files = {"tests/test_a.py": f"{test}        pytest.skip('no')\n"}
    assert len(review(files, {"acme/__init__.py": ""}, "silent-skip").findings) == count


@pytest.mark.parametrize("condition", ["% 2 != 0", "!= 0", "> 0"])
def test_a_count_that_is_compared_with_zero_is_no_exit_status(condition):
    test = f"import pytest, torch\ndef test_a():\n    if torch.cuda.device_count() {condition}:\n"
    test += "        pytest.skip('x')\n"
    assert not review({"tests/test_a.py": test}, None, "silent-skip").findings


@pytest.mark.parametrize(("package", "count"), [("from .gemm import run\n", 0), ("", 1)])
def test_a_module_that_its_package_imports(package, count):
    test = "import pytest\ntry:\n    from acme.ops.gemm import run\nexcept ImportError:\n    pytest.skip('x')\n"
    base = {"acme/__init__.py": "", "acme/ops/__init__.py": package, "acme/ops/gemm.py": "def run(): ...\n"}
    assert len(review({"tests/test_a.py": test}, base, "silent-skip").findings) == count


@pytest.mark.parametrize(("guard", "count"), [("assert torch.cuda.device_count() > 1", 0), ("print(1)", 1)])
def test_a_step_that_demands_its_gpus(guard, count):
    test = "import pytest, pynvml\ntry:\n    pynvml.nvmlDeviceGetCount()\nexcept Exception:\n    pytest.skip('x')\n"
    base = {"ci/run.sh": f"python -c 'import torch; {guard}' && pytest tests/test_a.py\n"}
    assert len(review({"tests/test_a.py": test}, base, "silent-skip").findings) == count


@pytest.mark.parametrize(("call", "count"), [("set_backend", 0), ("set_weights", 1)])
def test_a_call_that_only_selects_a_backend(call, count):
    test = f"import acme, pytest\ndef test_a():\n    try:\n        acme.{call}('x')\n    except Exception:\n"
    test += "        pytest.skip('x')\n"
    assert len(review({"tests/test_a.py": test}, {"acme/__init__.py": ""}, "silent-skip").findings) == count


@pytest.mark.parametrize(("other", "count"), [("from acme import _ext", 0), ("from acme import ops  # _ext", 1)])
def test_another_test_imports_it_as_a_member(other, count):
    test = "import pytest\ntry:\n    import acme._ext\nexcept ImportError:\n    pytest.skip('x')\n"
    base = {"acme/__init__.py": "", "tests/test_b.py": f"{other}\n"}
    assert len(review({"tests/test_a.py": test}, base, "silent-skip").findings) == count


def around(call, reason="x", rest=""):
    handler = f"    except Exception:\n        pytest.skip('{reason}')\n"
    return f"import acme, pytest\ndef test_a():\n    try:\n        {call}\n{handler}{rest}"


@pytest.mark.parametrize(("reason", "count"), [("could not download it", 0), ("failed", 1)])
def test_a_skip_that_blames_the_network(reason, count):
    test = around("acme.load('wiki')", reason)
    assert len(review({"tests/test_a.py": test}, {"acme/__init__.py": ""}, "silent-skip").findings) == count


def test_the_call_that_a_helper_really_makes_is_named():
    helper = "def make(big=False):\n    return acme.load_big() if big else acme.load_small()\n"
    (found,) = review(
        {"tests/test_a.py": around("make()", rest=helper)}, {"acme/__init__.py": ""}, "silent-skip"
    ).findings
    assert "the call of `load_small`" in found.message


@pytest.mark.parametrize(
    ("gate", "count"),
    [
        ("if not works():\n        pytest.skip('x')", 1),
        ("if not works() and not os.getenv('FAIL_WITHOUT_CODEC'):\n        pytest.skip('x')", 0),
        ("if not works() and not os.getenv('FAIL_WITHOUT_OTHER'):\n        pytest.skip('x')", 1),
        (
            "if not works():\n        if old(): pytest.skip('x')\n        else: pytest.fail('y')",
            0,
        ),
    ],
)
def test_a_skip_that_can_be_a_failure(gate, count):
    test = "import acme, os, pytest\ndef works():\n    try:\n        acme.decode()\n    except Exception:\n"
    test += f"        return False\n    return True\ndef test_a():\n    {gate}\n"
    base = {"acme/__init__.py": "", "ci/run.sh": "FAIL_WITHOUT_CODEC=1 pytest\n"}
    assert len(review({"tests/test_a.py": test}, base, "silent-skip").findings) == count


PROBED = """
    import os, subprocess, pytest
    def gpus():
        try:
            return len(subprocess.check_output(["nvidia-smi", "-L"]).splitlines())
        except Exception:
            return 0
    pytestmark = pytest.mark.skipif(os.environ.get("RUN_PEER") != "1", reason="opt in")
    @pytest.mark.skipif(gpus() < 2, reason="two")
    @pytest.mark.parametrize("size", range(12))
    def test_a(size): ...
"""


def test_the_evidence_is_the_path_from_the_fault_to_the_skip_behind_an_opt_in_gate():
    (finding,) = review({"tests/test_a.py": PROBED}, None, "silent-skip").findings
    assert "12 cases of `test_a` skip" in finding.message
    assert [" ".join(row.split()) for row in finding.evidence.split("\n")] == [
        "nvidia-smi exits 1 tests/test_a.py:4",
        "except Exception takes the error tests/test_a.py:5",
        "gpus() returns 0 tests/test_a.py:6",
        "skipif(gpus() < 2) applies tests/test_a.py:8",
    ]


def test_another_test_that_fails_on_the_same_fault_keeps_the_run_honest():
    assert not review({"tests/test_a.py": f"{PROBED}    def test_b(): assert gpus()\n"}, None, "silent-skip").findings


def test_an_edit_of_a_helper_is_followed_to_the_untouched_tests_of_its_file():
    strict = {"tests/test_a.py": PROBED.replace("return 0", "raise")}
    assert places(review({"tests/test_a.py": PROBED}, strict, "silent-skip")) == ["tests/test_a.py:6"]


def test_a_padded_test_is_unread():
    text = "import subprocess\ndef f(n):\n    return n and f(n - 1) + f(n - 1)\n"
    text += "def test_a():\n    f(40)\n    subprocess.run(['build/a'])\n"
    assert not review({"tests/test_a.py": text}, None, "silent-skip").complete


def test_what_is_not_tried_for_its_number_is_named_as_not_checked():
    test = "def test_{0}():\n    try:\n        kernels.gemm()\n    except Exception:\n        pytest.fail('no')\n"
    text = HEADER + "import kernels\n" + "".join(map(test.format, range(26)))
    report = review({"tests/test_a.py": text}, PROJECT, "silent-skip")
    assert (report.findings, [gap.place.line for gap in report.gaps]) == ([], [126])


def test_files_beyond_a_reviews_steps_are_unread_and_the_rest_is_reported(monkeypatch):
    monkeypatch.setattr("rules.facts.stages.STEPS_OF_REVIEW", 1)
    text = HEADER + dedent(FLAGGED["call"])
    report = review({"tests/test_a.py": text, "tests/test_b.py": text}, PROJECT, "silent-skip")
    assert [finding.place.path for finding in report.findings] == ["tests/test_a.py"]
    assert [file.path for file in report.unread] == ["tests/test_b.py"]


@pytest.mark.parametrize(("check", "count"), [("    assert said", 0), ("        assert said", 1)])
def test_the_assertions_of_the_code_under_test_are_not_the_tests_checks(check, count):
    library = {"kernels/ops.py": "import engine\ndef gemm(said):\n    said.append(1)\n    assert engine.run()\n"}
    lines = ["from kernels import gemm", "def test_a():", "    said = [0]", "    try:", "        gemm(said)"]
    handler = ["    except Exception:", "        pass"]
    lines += [check, *handler] if count else [*handler, check]
    assert len(review({"tests/test_a.py": "\n".join(lines)}, PROJECT | library, "silent-skip").findings) == count


@pytest.mark.parametrize(("mark", "count"), [("not has_two()", 0), ("count() < 8", 1)])
def test_a_handler_that_moves_into_a_helper_is_news_only_where_it_skips_something_else(mark, count):
    probe = (
        "def {}():\n    try:\n        return torch.cuda.device_count(){}\n    except Exception:\n        return {}\n"
    )
    test = "@pytest.mark.skipif({}, reason='needs more')\ndef test_a():\n    assert torch.ones(1).item()\n"
    before = HEADER + probe.format("has_two", " > 1", False) + test.format("not has_two()")
    after = HEADER + probe.format("count", "", 0) + "def has_two():\n    return count() > 1\n" + test.format(mark)
    assert len(review({"tests/test_a.py": after}, {"tests/test_a.py": before}, "silent-skip").findings) == count


def test_a_server_that_dies_costs_no_check_that_still_runs():
    test = """
        def test_serve():
            server = subprocess.Popen(["torchrun", "--nproc_per_node=2", "serve.py"])
            assert client.ask()
            try:
                server.terminate()
            except OSError:
                return
    """
    files = {"tests/test_a.py": f"{HEADER}import client\n{dedent(test)}", "serve.py": "import engine\n"}
    assert review(files, PROJECT, "silent-skip").findings == []
