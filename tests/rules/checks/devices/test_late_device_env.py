import pytest

from tests.repos import places, review
from tests.snippets import judged, module

RULE = "late-device-env"
SET = "os.environ['CUDA_VISIBLE_DEVICES'] = '1'"
PROBE = "torch.cuda.is_available()"
LIBRARY = {
    "ops/__init__.py": "from . import arch\n",
    "ops/arch.py": "import torch\ndef name():\n    return torch.cuda.get_device_name()\nNAME = name()\n",
    "lazy/__init__.py": f"import torch\ndef ready():\n    return {PROBE}\nif __name__ == '__main__':\n    ready()\n",
}
FILES = {
    "tensor": f"torch.ones(1, device='cuda:0')\n{SET}  #!",
    "guard": f"if {PROBE}:\n    {SET}  #!",
    "jax": "jax.devices()\nos.environ.update(HIP_VISIBLE_DEVICES='0')  #!",
    "both names": "cp.zeros(1)\nfor name in ('HIP_VISIBLE_DEVICES', 'X'):\n    os.environ[name] = '0'  #!",
    "merged": f"{PROBE}\nos.environ |= {{'HIP_VISIBLE_DEVICES': '0'}}  #!",
    "patched": f"from unittest import mock\n{PROBE}\n"
    "with mock.patch.dict(os.environ, HIP_VISIBLE_DEVICES='0'):  #!\n    x.cuda()",
    "import": f"import ops\n{SET}  #!",
    "call": f"import lazy\nlazy.ready()\n{SET}  #!",
    "hook": f"def pytest_configure(config):\n    {SET}  #!\nimport ops",
    "helper": f"def pin():\n    {SET}  #!\n{PROBE}\npin()",
    "test": f"def test_a(monkeypatch, x):\n    {PROBE}\n"
    "    monkeypatch.setenv('HIP_VISIBLE_DEVICES', '1')  #!\n    x.cuda()",
    "quiet: first": f"{SET}\nimport ops",
    "quiet: helper first": f"def pin():\n    {SET}\npin()\n{PROBE}",
    "quiet: starts nothing": f"import lazy\ntorch.cuda.device_count()\ntorch.device('cuda')\n{SET}",
    "quiet: child": f"{PROBE}\n{SET}\nsubprocess.run(['./a'])",
    "quiet: copy": f"{PROBE}\nenv = os.environ.copy()\nenv['CUDA_VISIBLE_DEVICES'] = '1'",
    "quiet: other branch": f"if flag:\n    {PROBE}\nelse:\n    {SET}",
    "quiet: restored": f"was = os.getenv('HIP_VISIBLE_DEVICES')\n{PROBE}\nos.environ['HIP_VISIBLE_DEVICES'] = was",
    "quiet: parsing": f"import ops\ndef test_a():\n    {SET}\n    assert parse() == [1]",
}


@pytest.mark.parametrize("code", FILES.values(), ids=FILES)
def test_findings_lie_on_the_marked_lines(code):
    assert len(judged(RULE, {"tests/conftest.py": module(code)}, LIBRARY)) == code.count("#!")


def test_a_conftest_above_runs_first():
    (finding,) = judged(RULE, {"tests/gpu/test_a.py": module(f"{SET}  #!")}, LIBRARY | {"conftest.py": "import ops\n"})
    assert "ops/arch.py:3" in finding.message


def test_a_library_that_now_starts_on_import_is_blamed():
    base = {"ops/__init__.py": "import torch\n", "tests/conftest.py": module(f"import ops\n{SET}")}
    assert places(review({"ops/__init__.py": f"import torch\nGPU = {PROBE}\n"}, base, RULE)) == ["ops/__init__.py:2"]


@pytest.mark.parametrize(("body", "mark"), [("torch.ones(1).cuda()", "  #!"), ("subprocess.run(x)", "")])
def test_set_up_is_judged_by_its_tests(body, mark):
    code = f"import unittest\n{PROBE}\nclass T(unittest.TestCase):\n"
    code += f"    def setUp(self):\n        {SET}{mark}\n    def test_a(self):\n        {body}"
    assert len(judged(RULE, {"tests/test_a.py": module(code)})) == bool(mark)


@pytest.mark.parametrize(("variable", "count"), [("HIP", 0), ("CUDA", 1)])
def test_a_start_on_the_other_platform(variable, count):
    text = "import os, torch\nIS_CUDA = torch.version.cuda is not None\nif IS_CUDA:\n    torch.cuda.current_device()\n"
    text += f"os.environ['{variable}_VISIBLE_DEVICES'] = '0'\n"
    assert len(review({"tests/conftest.py": text}, None, RULE).findings) == count


@pytest.mark.parametrize(
    ("set_up", "count"), [("yield torch.ones(1).cuda()", 1), ("yield 1\n    torch.ones(1).cuda()", 0)]
)
def test_a_fixture_starts_the_runtime_before_its_test(set_up, count):
    base = {"tests/conftest.py": f"import pytest, torch\n@pytest.fixture\ndef warm():\n    {set_up}\n"}
    test = "import torch\ndef test_a(warm, monkeypatch):\n    monkeypatch.setenv('CUDA_VISIBLE_DEVICES', '1')\n"
    files = {"tests/test_a.py": f"{test}    assert torch.ones(1, device='cuda').item()\n"}
    assert len(review(files, base, "late-device-env").findings) == count
