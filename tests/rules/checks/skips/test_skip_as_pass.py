import pytest

from tests.repos import review


def found(body, head="import pytest\ndef test_a(backend):\n", indent=4):
    text = head + "".join(f"{' ' * indent}{line}\n" for line in body.split("\n"))
    return review({"tests/test_a.py": text}, rule="skip-as-pass").findings


def test_a_printed_reason_becomes_the_skips():
    [finding] = found('if backend == "x":\n    print(f"Skipping {backend}")\n    return\nassert run()')
    assert finding.suggestion.text == '        pytest.skip(f"Skipping {backend}")\n'


def test_unittest_gets_its_own_skip():
    head = "import unittest\nclass A(unittest.TestCase):\n    def test_a(self):\n"
    [finding] = found("if not HAS_FP8:\n    return\nself.assertTrue(run())", head, indent=8)
    assert finding.suggestion.text.strip() == 'self.skipTest("needs HAS_FP8")'


@pytest.mark.parametrize(
    "body",
    [
        "try:\n    import apex\nexcept ImportError:\n    return\nassert run()",
        "if torch.cuda.is_available():\n    assert run()",
    ],
)
def test_other_ways_to_leave(body):
    assert len(found(body)) == 1


@pytest.mark.parametrize(
    "body",
    [
        "if dist.get_rank() != 0:\n    return\nassert run()",
        "assert run()\nif not HAS_FP8:\n    return\nassert more()",
        "if heads % 2:\n    return\nassert run()",
        "if not HAS_FP8:\n    with pytest.raises(ValueError):\n        run()\n    return\nassert run()",
    ],
)
def test_quiet(body):
    assert found(body) == []


@pytest.mark.parametrize(
    "text",
    [
        "def run(n):\n    if cuda.device_count() < n:\n        return\n    assert go()\ndef test_a():\n    run(2)",
        "def gpu(test):\n    def wrapper():\n        if not HAS_GPU:\n            return\n        test()\n"
        "    return wrapper\n@gpu\ndef test_a():\n    assert go()",
        "try:\n    import cupy\nexcept ImportError:\n    cupy = None\n"
        "def test_a():\n    if cupy is None:\n        return\n    assert go()",
    ],
    ids=["helper", "decorator", "stand-in for a package"],
)
def test_a_return_that_is_decided_outside_the_test(text):
    assert len(found(text, head="import pytest\n", indent=0)) == 1


@pytest.mark.parametrize(("variable", "count"), [("MODEL_DIR", 1), ("LOCAL_RANK", 0)])
def test_a_variable_that_is_not_set(variable, count):
    text = f"import os\ndef test_a():\n    found = os.getenv('{variable}')\n    if not found:\n        return\n"
    assert len(review({"tests/test_a.py": text + "    assert load(found)\n"}, None, "skip-as-pass").findings) == count


@pytest.mark.parametrize(
    ("start", "count"),
    [
        ("    return\n", 1),
        ("    pytest.skip('later')\n    return\n", 0),
        ("    if not torch.cuda.is_available():\n        unittest.skip('no GPU')\n        return\n", 1),
    ],
)
def test_a_test_that_is_switched_off_by_return(start, count):
    text = f"import pytest, torch, unittest\ndef test_a():\n{start}    assert load()\n"
    assert len(review({"tests/test_a.py": text}, None, "skip-as-pass").findings) == count


def test_hypothesis_may_turn_one_example_away():
    text = "@given(cpu=booleans())\ndef test_a(cpu):\n    if cpu or not has_gpu():\n        return\n    assert f()\n"
    assert not review({"tests/test_a.py": text}, None, "skip-as-pass").findings


@pytest.mark.parametrize(
    ("start", "found"),
    [
        ("  if (numGpus < 2) return;\n", ["tests/ring.cu:2"]),
        ('  if (!ready()) {\n    puts("[ SKIP ] no link");\n    return;\n  }\n', ["tests/ring.cu:2"]),
        ("  if (numGpus < 2) {\n    GTEST_SKIP();\n    return;\n  }\n", []),
        ("  EXPECT_TRUE(ready());\n  if (numGpus < 2) return;\n", []),
        ("  if (rank >= numGpus) return;\n", []),
        ('  if (numGpus < 2) {\n    SKIP_CASE() << "one card";\n    return;\n  }\n', []),
    ],
)
def test_a_googletest_case(start, found):
    text = f"TEST(Ring, Sum) {{\n{start}  EXPECT_EQ(sum(), 1);\n}}\n"
    assert not review({"tests/ring.cu": text}, None, "skip-as-pass").findings
    findings = review(
        {"tests/ring.cu": text}, {"tests/common.h": "#include <gtest/gtest.h>\n"}, "skip-as-pass"
    ).findings
    assert [str(finding.place) for finding in findings] == found


def test_a_function_that_its_script_hands_on_is_no_test():
    test = (
        "import torch\ndef test_gemm(size):\n    if not torch.cuda.is_available():\n        return\n    assert size\n"
    )
    assert review({"tests/test_a.py": test}, None, "skip-as-pass").findings
    assert not review({"tests/test_a.py": f"{test}list(map(test_gemm, [1, 2]))\n"}, None, "skip-as-pass").findings


def test_a_case_that_does_not_apply_to_a_type():
    assert not found('if not isinstance(backend, Sparse):\n    print("skipping")\n    return\nassert run()')


HEAD = "import functools, os, pytest, shutil, torch, unittest, farm\nimport torch.distributed as dist\n"
SUM = "assert farm.total() == 3"
ONE_CARD = "if torch.cuda.device_count() < 2:"
WAYS = {
    "helper in another file": (
        "from helpers import check_ring\ndef test_a():\n    check_ring(2)",
        "def check_ring(n):\n    if torch.cuda.device_count() < n:\n        {}\n    farm.verify(n)",
    ),
    "decorator in another file": (
        f"from helpers import cards\n@cards(2)\ndef test_a():\n    {SUM}",
        "def cards(n):\n    def wrap(test):\n        @functools.wraps(test)\n        def run(*args):\n"
        "            if torch.cuda.device_count() < n:\n                {}\n            return test(*args)\n"
        "        return run\n    return wrap",
    ),
    "fixture": (
        f"@pytest.fixture\ndef ring():\n    {ONE_CARD}\n        return None\n    return farm.Ring()\n"
        f"def test_a(ring):\n    if ring is None:\n        {{}}\n    {SUM}",
        "",
    ),
    "flag of a class": (
        "class A(unittest.TestCase):\n    def setUp(self):\n        self.small = torch.cuda.device_count() < 2\n"
        "    def test_a(self):\n        if self.small:\n            {}\n        self.assertEqual(farm.total(), 3)",
        "",
    ),
    "alias": (
        f"from torch.cuda import device_count as n\ndef test_a():\n    if n() <= 1:\n        {{}}\n    {SUM}",
        "",
    ),
    "world": (
        "def test_a():\n    dist.init_process_group('nccl')\n    size = dist.get_world_size()\n    if size % 2:\n"
        f"        {{}}\n    {SUM}",
        "",
    ),
    "spawned worker": (
        f"def work(index, n):\n    {ONE_CARD}\n        {{}}\n    {SUM}\n"
        "def test_a():\n    torch.multiprocessing.spawn(work, args=(2,), nprocs=2)",
        "",
    ),
    "process": (
        f"import multiprocessing\ndef work():\n    {ONE_CARD}\n        {{}}\n    {SUM}\n"
        "def test_a():\n    child = multiprocessing.Process(target=work)\n    child.start()\n    child.join()",
        "",
    ),
    "table": (
        "NEEDS = dict(fp8=(8, 9), fp4=(10, 0))\n@pytest.mark.parametrize('kind', NEEDS)\ndef test_a(kind):\n"
        f"    if torch.cuda.get_device_capability() < NEEDS[kind]:\n        {{}}\n    {SUM}",
        "",
    ),
    "predicate of any name": (
        f"from helpers import fine\ndef test_a():\n    if not fine():\n        {{}}\n    {SUM}",
        "def fine():\n    return shutil.which('nvcc') is not None",
    ),
    "smoke test": (f"def test_a():\n    {ONE_CARD}\n        {{}}\n    farm.train()", ""),
    "async, in an else": (
        f"async def test_a():\n    if torch.version.hip:\n        {SUM}\n    else:\n        {{}}",
        "",
    ),
}


@pytest.mark.parametrize(("test", "helper"), WAYS.values(), ids=WAYS)
def test_ways_to_come_to_the_return(test, helper):
    def files(leave):
        text = f"\ufeff{HEAD}{test}\n".format(leave).replace("\n", "\r\n")
        return {"tests/test_a.py": text.encode(), "tests/helpers.py": f"{HEAD}{helper}\n".format(leave)}

    assert len(review(files("return"), None, "skip-as-pass").findings) == 1
    assert not review(files("pytest.skip('no')"), None, "skip-as-pass").findings


@pytest.mark.parametrize(
    "text",
    [
        f"@pytest.mark.skipif(torch.cuda.device_count() < 2, reason='x')\ndef test_a():\n"
        f"    if not torch.cuda.is_available():\n        return\n    {SUM}",
        f"def tidy():\n    {ONE_CARD}\n        return\n    torch.cuda.empty_cache()\n"
        "def test_a():\n    farm.go()\n    tidy()",
        f"def more():\n    {ONE_CARD}\n        return\n    {SUM}\ndef test_a():\n    more()\n    {SUM}",
        f"def test_a():\n    if farm.total() != 3:\n        pytest.fail('no')\n"
        f"    {ONE_CARD}\n        return\n    {SUM}",
        f"def test_a():\n    farm.check(farm.total())\n    {ONE_CARD}\n        return\n    {SUM}",
        f"def test_a():\n    {ONE_CARD}\n        farm.check_alone()\n        return\n    {SUM}",
        f"def test_a():\n    farm.train()\n    if torch.version.hip:\n        {SUM}",
        f"@pytest.mark.parametrize('has_bias', [0, 1])\n"
        f"def test_a(has_bias):\n    if has_bias:\n        return\n    {SUM}",
        f"def work(i):\n    if i >= torch.cuda.device_count():\n        return\n    {SUM}\n"
        "def test_a():\n    torch.multiprocessing.spawn(work, nprocs=8)",
    ],
)
def test_a_return_that_loses_no_test(text):
    report = review({"tests/test_a.py": f"{HEAD}{text}\n"}, None, "skip-as-pass")
    assert (report.findings, report.gaps) == ([], [])


def test_a_suite_that_an_option_turns_on():
    hooks = """
        import pytest
        def pytest_addoption(parser):
            parser.addoption("--run-release", action="store_true")
        def pytest_collection_modifyitems(config, items):
            for item in [] if config.getoption("--run-release") else items:
                item.add_marker(pytest.mark.skip(reason="on request"))
    """
    files = {"tests/test_a.py": f"{HEAD}def test_a():\n    {ONE_CARD}\n        return\n    {SUM}\n"}
    assert len(review(files, {"tests/conftest.py": hooks}, "skip-as-pass").findings) == 1


@pytest.mark.parametrize(("flag", "count"), [("torch._C.has_lapack", 1), ("case.has_bias", 0)])
def test_a_flag_of_the_library_and_one_of_the_case(flag, count):
    test = f"def test_a(case):\n    if case.device == 'cpu' and not {flag}:\n        return\n    {SUM}\n"
    text = f"{HEAD}@pytest.mark.parametrize('case', farm.CASES)\n{test}"
    assert len(review({"tests/test_a.py": text}, None, "skip-as-pass").findings) == count


@pytest.mark.parametrize(("use", "count"), [("test_a(1)", 0), ("SIZE", 1)])
def test_a_function_that_another_file_calls_would_take_its_caller_along(use, count):
    shared = "SIZE = 1\ndef test_a(image):\n    if not HAS_TILES:\n        return\n    assert run(image)\n"
    user = f"from test_common import {use.partition('(')[0]}\nprint({use})\n"
    files = {"tests/test_common.py": shared, "tests/test_slides.py": user}
    assert len(review(files, rule="skip-as-pass").findings) == count


def test_one_more_subclass_does_not_bring_in_an_inherited_return():
    mixin = "class Common:\n    def test_a(self):\n        if not HAS_FP8:\n            return\n        assert run()\n"
    shared, child = {"tests/common.py": mixin}, {"tests/test_b.py": "import common\nclass TestB(common.Common): ...\n"}
    assert review(child, shared, "skip-as-pass").findings == []
    assert len(review(child | shared, {}, "skip-as-pass").findings) == 1


def test_an_assertion_of_the_package_under_test_is_a_check_even_where_it_is_not_entered():
    package = {f"acme/op_{n}.py": "" for n in range(50)}
    package["acme/__init__.py"] = "def assert_close(label, a, b):\n    assert (a - b).abs().max() < 1e-3, label\n"
    test = (
        "import torch\nfrom acme import assert_close, scan\n"
        "def test_a():\n    a = scan(torch.cuda.device_count())\n    assert_close('sum', a.sum(), a.max())\n"
        "    if a.size(0) > 1:\n        assert_close('ends', a[0], a[-1])\n"
    )
    assert review(package | {"tests/test_a.py": test}, None, "skip-as-pass").findings == []
