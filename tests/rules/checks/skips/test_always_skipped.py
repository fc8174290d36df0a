from textwrap import dedent

import pytest

from rules.core.options import Options
from tests.repos import places, review

PATH = "tests/test_ops.py"
HEADER = "import importlib.util, os, sys, unittest, pytest, torch, triton\n"


def guarded(*conditions, before="", reason="needs it"):
    marks = "".join(f'@pytest.mark.skipif({each}, reason="{reason}")\n' for each in conditions)
    return {PATH: f"{HEADER}{dedent(before)}\n{marks}def test_op():\n    assert torch.ones(1).item() == 1\n"}


def lane(runner, *commands, job="unit", container=""):
    steps = "".join(f"      - run: {command}\n" for command in (*commands, "pytest tests"))
    image = f"    container: {container}\n" if container else ""
    return {
        f".github/workflows/{job}.yml": f"on: push\njobs:\n  {job}:\n    runs-on: {runner}\n{image}    steps:\n{steps}"
    }


def check(files, base=None):
    return review(files, base, "always-skipped")


def messages(files, base=None):
    return [finding.message for finding in check(files, base).findings]


@pytest.mark.parametrize(
    ("files", "says"),
    [
        (guarded("torch.cuda.get_device_capability != (9, 0)"), "function itself"),
        (guarded("on_rocm", before="def on_rocm():\n    return torch.version.hip"), "function itself"),
        (guarded("True", reason="TBD"), "always true"),
        (guarded("not ENABLED", before="ENABLED = False"), "always true"),
        (guarded("not UP", before="UP = False\ndef setup_module():\n    global UP\n    UP = True"), "always true"),
        (guarded("(torch.version.hip, 'no ROCm')"), "always true"),
        (guarded("sys.platform != 'linux' or sys.platform != 'darwin'"), "always true"),
        (guarded("torch.version.hip", "torch.version.hip is None"), "on every machine"),
        (
            guarded(
                "major < 9",
                "torch.cuda.get_device_capability()[0] >= 9",
                before="major, _ = torch.cuda.get_device_capability()",
            ),
            "on every machine",
        ),
        (
            guarded("rocm()", "not torch.version.hip", before="def rocm():\n    return torch.version.hip is not None"),
            "on every machine",
        ),
        (guarded("triton.__version__ < '3.2'"), '"3.10" sorts before "3.2"'),
        (guarded("torch.__version__ < '1.5'"), '"1.10" sorts before "1.5"'),
        (
            guarded("not (major >= 8 and minor >= 6)", before="major, minor = torch.cuda.get_device_capability()"),
            "version 9.0",
        ),
    ],
)
def test_condition_that_cannot_be_right(files, says):
    assert [says in message for message in messages(files)] == [True]


@pytest.mark.parametrize(
    "files",
    [
        guarded("torch.cuda.device_count() < 2"),
        guarded("not torch.cuda.is_available"),
        guarded("True", reason="hangs since the driver update"),
        guarded("'sys.platform == \"win32\"'"),
        guarded("torch.version.hip", "not torch.cuda.is_available()"),
        guarded("torch.version.hip", "torch.version.cuda"),
        guarded("torch.cuda.device_count() < 2", "torch.cuda.device_count() > 2"),
        guarded("torch.__version__ < '2.4'"),
        guarded("triton.__version__ < '3.0'"),
        guarded("major < 8 or (major == 8 and minor < 6)", before="major, minor = torch.cuda.get_device_capability()"),
        guarded("Card().busy", before="class Card:\n    @property\n    def busy(self): return os.getpid()"),
        guarded("not probe", before="try:\n    from far import probe\nexcept ImportError:\n    probe = None"),
        {PATH: f'{HEADER}@pytest.mark.skip(reason="broken")\ndef test_op():\n    assert 0\n'},
    ],
)
def test_ordinary_skip_is_left_alone(files):
    assert messages(files) == []


def test_suggests_the_call():
    (finding,) = check(guarded("torch.cuda.get_device_capability != (9, 0)")).findings
    assert "get_device_capability() != (9, 0)" in finding.suggestion.text


def test_unittest_decorators_and_skips_in_set_up():
    source = f"""{HEADER}
class Ops(unittest.TestCase):
    def setUp(self):
        if torch.version.hip:
            self.skipTest("fails on ROCm")

    @unittest.skipUnless(torch.version.hip, "ROCm only")
    def test_op(self):
        self.assertTrue(torch.ones(1))
"""
    assert places(check({PATH: source})) == [f"{PATH}:8"]


@pytest.mark.parametrize(("axes", "count"), [("[-1, -2]", 1), ("[-1, 1]", 0), ("far.AXES", 0)])
def test_guard_that_covers_every_parameter(axes, count):
    source = f"""
        import far, pytest

        @pytest.mark.parametrize("size", far.SIZES)
        @pytest.mark.parametrize("axis", {axes})
        def test_flatten(size, axis):
            if axis <= 0 or far.too_big():
                pytest.skip("unsupported")
            assert far.flatten(size, axis)
        """
    assert len(messages({PATH: source})) == count


def test_helper_that_changes_is_blamed():
    helper = "import torch\ndef new_enough():\n    major, minor = torch.cuda.get_device_capability()\n    return {}\n"
    base = guarded("not new_enough()", before="from helpers import new_enough")
    base["tests/helpers.py"] = helper.format("(major, minor) >= (8, 6)")
    assert places(check({"tests/helpers.py": helper.format("major >= 8 and minor >= 6")}, base)) == [
        "tests/helpers.py:4"
    ]


def test_old_defect_is_not_reported_again():
    base = guarded("True", reason="TBD")
    assert messages({PATH: "# moved down\n" + base[PATH]}, base) == []


INSTALLS = lane("[self-hosted, gpu]", "pip install pytest torch")
NEEDS_PACKAGE = [
    guarded("not HAS", before="try:\n    import flash_attn\n    HAS = True\nexcept ImportError:\n    HAS = False"),
    guarded("flash_attn is None", before="try:\n    import flash_attn\nexcept ImportError:\n    flash_attn = None"),
    guarded("importlib.util.find_spec('flash_attn') is None"),
    guarded(before="flash_attn = pytest.importorskip('flash_attn')"),
    guarded(before="try:\n    import flash_attn\nexcept ImportError:\n    pytest.skip('no', allow_module_level=True)"),
]
EXTRA = {"pyproject.toml": '[project]\nname = "k"\n[project.optional-dependencies]\nfast = ["flash-attn"]\n'}


@pytest.mark.parametrize("files", NEEDS_PACKAGE)
def test_package_that_no_lane_installs(files):
    assert ["flash_attn" in message for message in messages(files, INSTALLS | EXTRA)] == [True]


@pytest.mark.parametrize(
    "base",
    [
        lane("[self-hosted, gpu]", "pip install pytest flash-attn==2.7"),
        lane("[self-hosted, gpu]", "pip install -r requirements.txt") | {"requirements.txt": "Flash_Attn>=2\n"},
        lane("[self-hosted, gpu]", "pip install pytest '.[fast]'") | EXTRA,
        lane("[self-hosted, gpu]", "pip install pytest", container="ghcr.io/acme/ci:7"),
        lane("[self-hosted, gpu]"),
        INSTALLS | lane("[self-hosted, big]", job="nightly"),
        {},
    ],
)
def test_package_that_is_or_may_be_installed(base):
    assert messages(NEEDS_PACKAGE[0], base) == []


def test_install_that_the_change_removes():
    base = NEEDS_PACKAGE[0] | lane("[self-hosted, gpu]", "pip install pytest torch flash-attn")
    assert len(messages(INSTALLS, base)) == 1


@pytest.mark.parametrize(
    ("condition", "runners", "count"),
    [
        ("torch.cuda.get_device_capability() < (9, 0)", ["[self-hosted, a100]"], 1),
        ("torch.cuda.get_device_capability() < (9, 0)", ["[self-hosted, a100]", "h100-runner"], 0),
        ("torch.cuda.get_device_capability() < (9, 0)", ["[self-hosted, a100]", "[self-hosted, gpu]"], 0),
        ("torch.cuda.device_count() < 4", ["linux-mi300-2gpu"], 1),
        ("torch.version.hip is None", ["[self-hosted, nvidia]"], 1),
        ("torch.version.hip is not None", ["[self-hosted, nvidia]"], 0),
        ("not torch.cuda.is_available()", ["ubuntu-latest"], 0),
    ],
)
def test_gpu_that_no_lane_has(condition, runners, count):
    base = {path: text for n, runner in enumerate(runners) for path, text in lane(runner, job=f"job{n}").items()}
    assert len(messages(guarded(condition), base)) == count


def test_flags_that_refer_to_each_other_end_quickly():
    chain = "f0 = os.getpid()\n" + "".join(f"f{n + 1} = f{n} and f{n} or f{n}\n" for n in range(200))
    loop = "def a():\n    return b() or b()\ndef b():\n    return a() or a()\n"
    assert messages(guarded("f200", "a()", before=chain + loop)) == []


@pytest.mark.parametrize(
    ("values", "guard", "count"),
    [
        ("[16, 32]", "need_wide(x)", 1),
        ("[16, 64]", "need_wide(x)", 0),
        ("[torch.float16, torch.bfloat16]", "if x not in (torch.float32, torch.int8): pytest.skip('no')", 1),
        ("[torch.half, torch.bfloat16]", "if x != torch.float16: pytest.skip('no')", 0),
    ],
)
def test_parameters_through_a_helper_and_element_types(values, guard, count):
    helper = "def need_wide(width):\n    if width < 64:\n        pytest.skip('narrow')\n"
    test = f"@pytest.mark.parametrize('x', {values})\ndef test_op(x):\n    {guard}\n    assert x\n"
    assert len(messages({PATH: HEADER + helper + test})) == count


@pytest.mark.parametrize(
    ("condition", "count"),
    [("sm() < 90", 1), ("sm() < 80", 0), ("torch.cuda.device_count() < 4", 1), ("torch.cuda.device_count() < 2", 0)],
)
def test_what_a_label_says_of_model_and_count(condition, count):
    helper = "def sm():\n    major, minor = torch.cuda.get_device_capability()\n    return major * 10 + minor"
    assert len(messages(guarded(condition, before=helper), lane("a100-x2"))) == count


@pytest.mark.parametrize(("files", "count"), [(2, 1), (4, 0)])
def test_many_files_guarded_at_once_are_a_decision(files, count):
    text = guarded("importlib.util.find_spec('flash_attn') is None")[PATH]
    added = {f"tests/test_{number}.py": text for number in range(files)}
    report = review(added, lane("ubuntu-latest", "pip install pytest torch"), "always-skipped", Options())
    assert (len(report.findings), len(report.notes)) == (count, 1 - count)


@pytest.mark.parametrize("home", ["kernels/layer.py", "tests/helpers.py"])
def test_an_objects_list_is_not_taken_as_empty(home):
    layer = "class Layer:\n    def __init__(self, a):\n        self.runners = []\n        self.runners.append(a)\n"
    test = f"from {home[:-3].replace('/', '.')} import Layer\ndef test_two():\n    layer = Layer('a')\n"
    test += "    if len(layer.runners) < 1:\n        pytest.skip('needs one')\n    assert layer.run()\n"
    assert messages({PATH: HEADER + test}, {home: layer}) == []


FACTORIES = """
    def needs_gpu(reason):
        return unittest.skipUnless(torch.cuda.is_available(), reason)
    def not_on_rocm(reason="not ported"):
        def decorate(test):
            return lambda *args: test(*args)
        return decorate
    def either_way(test=None):
        def decorate(test):
            return test
        return decorate(test) if callable(test) else decorate
    def plain(test):
        def wrapper(self):
            return test(self)
        return wrapper
    def applied(test):
        return unittest.skipUnless(torch.cuda.is_available(), "no GPU")(test)
"""


@pytest.mark.parametrize(
    ("decorator", "fixes"),
    [
        ("needs_gpu", [False]),
        ("not_on_rocm", [True]),
        ("not_on_rocm()", []),
        ("either_way", []),
        ("plain", []),
        ("applied", []),
    ],
)
def test_a_decorator_factory_that_is_not_called(decorator, fixes):
    text = f"{HEADER}{dedent(FACTORIES)}@{decorator}\ndef test_op():\n    assert torch.ones(1).item() == 1\n"
    assert [bool(finding.fix) for finding in check({PATH: text}).findings] == fixes


@pytest.mark.parametrize(
    ("above", "says"),
    [
        ("@pytest.mark.skip(not torch.cuda.is_available())", "`skipif` meant"),
        ("@pytest.mark.skip('needs a GPU')", None),
        ("@pytest.mark.parametrize('n', [])", "is empty"),
        ("pytest.importorskip('flash-attn')", "name of a distribution"),
        ("@pytest.mark.skipif(torch.cuda.get_device_capability() != 90, reason='x')", "always true"),
        ("@pytest.mark.skipif(torch.cuda.get_device_capability() != (9, 0), reason='x')", None),
    ],
)
def test_slips_that_skip_everywhere(above, says):
    found = messages({PATH: f"{HEADER}{above}\ndef test_op(n):\n    assert torch.ones(n).any()\n"})
    assert [says in message for message in found] == [True] * bool(says)


@pytest.mark.parametrize(("cards", "count"), [("0", 1), ("0,1", 0)])
def test_a_lane_that_hides_all_cards_but_one(cards, count):
    base = lane("[self-hosted, gpu]")
    base = {path: text.replace("pytest", f"CUDA_VISIBLE_DEVICES={cards} pytest") for path, text in base.items()}
    assert len(messages(guarded("torch.cuda.device_count() < 2"), base)) == count


@pytest.mark.parametrize(("command", "count"), [("pytest gpu_tests", 1), ("python serve.py", 0)])
def test_gpus_that_only_run_other_things(command, count):
    gpu = {path: text.replace("pytest tests", command) for path, text in lane("[self-hosted, gpu]", job="big").items()}
    base = lane("ubuntu-latest") | gpu | {"serve.py": "", "gpu_tests/test_big.py": "def test_big(): ...\n"}
    assert len(messages(guarded("not torch.cuda.is_available()"), base)) == count


@pytest.mark.parametrize(("left", "count"), [("", 0), (None, 1)])
def test_a_test_that_moves_with_its_guard(left, count):
    test = guarded("torch.cuda.get_device_capability != (9, 0)")[PATH]
    rest = "".join(f"def test_{number}():\n    assert {number} * 2 > {number}\n" for number in range(1, 9))
    files = {"tests/test_new.py": test, PATH: rest + (test if left is None else left)}
    assert len(messages(files, {PATH: rest + test})) == count


@pytest.mark.parametrize(("reason", "count"), [("hangs; off until the driver is fixed", 0), ("not supported", 1)])
def test_a_guard_on_every_parameter_that_says_so(reason, count):
    test = f"{HEADER}@pytest.mark.parametrize('n', [1])\ndef test_op(n):\n    if n == 1:\n"
    assert len(messages({PATH: f"{test}        pytest.skip('{reason}')\n    assert n\n"})) == count


def marked(mark, *, before="", body="assert torch.ones(1).item() == 1", parameters=""):
    return {PATH: f"{HEADER}{dedent(before)}\n{mark}\ndef test_op({parameters}):\n    {body}\n"}


HOOK = """
    import pytest, torch
    def pytest_collection_modifyitems(items):
        if torch.cuda.get_device_capability()[0] < {}:
            for item in items:
                if "hopper" in item.keywords:
                    item.add_marker(pytest.mark.skip(reason="needs Hopper"))
"""
CARD = "@pytest.fixture\ndef card():\n    if torch.cuda.device_count() < {}:\n        pytest.skip('few')\n"
WAYS = {
    "hook": (lambda n: marked("@pytest.mark.hopper") | {"tests/conftest.py": HOOK.format(n)}, 9, 8),
    "fixture": (lambda n: marked("", before=CARD.format(n), parameters="card"), 4, 2),
    "properties": (lambda n: guarded(f"torch.cuda.get_device_properties(0).major < {n}"), 9, 8),
    "table": (lambda n: guarded(f"torch.cuda.get_device_capability() not in [(9, 0), ({n}, 0)]"), 10, 8),
    "overlap": (lambda n: guarded("torch.cuda.device_count() > 2", f"torch.cuda.device_count() < {n}"), 4, 2),
    "fixture against mark": (
        lambda n: marked(
            "@pytest.mark.skipif(torch.cuda.device_count() > 2, reason='x')", before=CARD.format(n), parameters="card"
        ),
        3,
        2,
    ),
    "python": (lambda n: guarded(f"sys.version_info[:2] < (3, {n})"), 80, 8),
    "class for module": (
        lambda name: marked("", before=f"{name} = pytest.importorskip('PIL.{name}')", body="assert Font()"),
        "Font",
        "Image",
    ),
    "variable of a fixture": (
        lambda values: marked(
            "",
            before=f"@pytest.fixture(params={values})\ndef width(request):\n    return request.param",
            parameters="width",
            body="if width % 64: pytest.skip('ragged')",
        ),
        [1, 33],
        [1, 64],
    ),
}


@pytest.mark.parametrize(("files", "dead", "alive"), WAYS.values(), ids=WAYS)
def test_ways_to_skip_everywhere(files, dead, alive):
    assert [len(messages(files(one), lane("a100-x2"))) for one in (dead, alive)] == [1, 0]


@pytest.mark.parametrize(
    "files",
    [
        marked("", before="SEEN = []\ndef test_first():\n    SEEN.append(1)", body="if not SEEN: pytest.skip('x')"),
        guarded("not BUILT", before="from kernels import BUILT") | {"kernels/__init__.py": "BUILT = False\n"},
        guarded("not os.getenv('RUN_SLOW')"),
        guarded("not list(pathlib.Path('tests').glob('*.bin'))", before="import pathlib"),
        marked("@pytest.mark.parametrize('n', glob.glob('tests/*.bin'))", before="import glob", parameters="n"),
        guarded("torch.cuda.get_device_capability(0) == torch.cuda.get_device_capability(1)"),
        guarded("not A", before="try:\n    from far.A import A\nexcept ImportError:\n    A = None\nA and A()"),
        marked("", body="if True: pytest.xfail('known')"),
        guarded("torch.cuda.get_device_capability() < (12, 0)", "torch.cuda.get_device_capability()[1] != 1"),
        guarded("not (8 <= major < 10)", before="major = torch.cuda.get_device_capability()[0]"),
    ],
)
def test_what_may_differ_in_a_real_run_is_left_alone(files):
    report = check(files)
    assert (report.findings, report.gaps) == ([], [])


def test_a_list_that_drops_the_only_lane_with_the_card():
    def hopper(*files):
        return {path: text.replace("pytest tests", f"pytest {' '.join(files)}") for path, text in big.items()}

    big, other = lane("h100", job="big"), {"tests/test_b.py": "def test_b(): ...\n"}
    base = guarded("torch.cuda.get_device_capability() < (9, 0)") | lane("linux.g5.12xlarge.nvidia.gpu") | other
    assert len(messages(hopper(*other), base | hopper(PATH, *other))) == 1


def test_one_parameter_settles_a_million_cases():
    axes = "".join(f"@pytest.mark.parametrize('{name}', range(10))\n" for name in "abcdef")
    body = "if a + b + c > 9: pytest.skip('slow')\n    if e >= 0: pytest.skip('slow')"
    assert len(messages(marked(axes.strip(), parameters="a, b, c, d, e, f", body=body))) == 1


def test_parameters_that_only_some_machines_have():
    before = "sizes = pytest.mark.parametrize('n', [1]) if torch.version.hip else lambda test: test"
    assert messages(marked("@sizes", before=before, parameters="n=2", body="if n < 2: pytest.skip('small')")) == []


def test_a_factory_that_is_not_called_on_a_class():
    text = f"{HEADER}{dedent(FACTORIES)}@needs_gpu\nclass TestOps:\n    def test_op(self):\n        assert torch\n"
    assert [message.split(":")[0] for message in messages({PATH: text})] == ["`TestOps` is never run"]


def test_an_inherited_fixture_prepares_the_instance():
    base = """
        import pytest
        class Base:
            @pytest.fixture(autouse=True)
            def _prepare(self):
                self.model = "small"
            def load(self, is_local):
                if is_local:
                    try:
                        name = self.model
                    except Exception:
                        pytest.skip("no model")
    """
    test = "from shared import Base\nclass TestIt(Base):\n    def test_it(self):\n        assert self.load(True)\n"
    assert messages({"tests/shared.py": base, PATH: test}) == []
