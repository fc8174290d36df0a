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
