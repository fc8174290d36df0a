"""Whatever a composed program really does, on any input, the model allows for. `benchmarks/fuzz.py` tries more."""
# ruff: noqa: E501

import pytest

from tests.rules.model.python import composing
from tests.rules.model.python.witnessing import FAULTS, Tally


def test_no_known_value_and_no_status_is_wrong():
    tally = Tally()
    tally.scripts({f"script_{seed}.py": composing.script(seed) for seed in range(50)}, inputs=8)
    assert tally.wrong == {}
    assert tally.runs == 400
    assert tally.known > tally.values / 2


@pytest.mark.parametrize("fault", FAULTS)
def test_a_played_fault_ends_as_the_real_one(fault):
    tally = Tally()
    tally.scripts({f"script_{seed}.py": composing.script(seed, FAULTS[fault]) for seed in range(12)}, 4, fault)
    assert tally.wrong == {}
    assert tally.known > tally.values / 2


def test_each_test_ends_in_a_way_that_the_model_has():
    tally = Tally()
    tally.suites({f"test_{seed}.py": composing.suite(seed) for seed in range(10)}, inputs=2)
    assert tally.wrong == {}
    assert tally.runs >= 60


@pytest.mark.parametrize(
    "body",
    [
        "i = 1\nwhile True:\n    if not device.flag(i): break\n    i = tick()\n    if i > 2: break\nshow(1, i)",
        "for _ in device.numbers(0): d['b'] = 1\nfor _ in device.numbers(1): d['b'] = 2\nshow(1, d)",
        "show(1, [d.keys() == {'a'}, {'a': 1, 'b': 2}.keys() == {'b': 1, 'a': 2}.keys(), d.items() <= {'b': 0}.items()])",
        "show(1, '-'.join(str(x) for x in device.numbers(0)))",
        "for j in rest: show(1, next(rest, 0))",
        "with contextlib.ExitStack() as stack: stack.enter_context(Guard(False, ys))\nshow(1, ys)",
        "device.maybe(lambda: ys.append(1))\ndevice.maybe(tick)\nshow(1, [ys, tick()])",
        "show(1, 1)\ntry:\n    if b: sys.exit(0)\n    sys.exit(2)\nfinally: pass",
        "if not job.done:\n    job.step()\n    if job.done: show(1, 1)",
    ],
)  # fmt: skip
def test_what_a_longer_run_once_found(body):
    tally = Tally()
    tally.scripts({"main.py": f"{composing.PRELUDE}{composing.VARIABLES}{body}\n"}, inputs=12)
    assert tally.wrong == {}
    assert tally.values


def test_a_wrong_value_is_noticed():
    """The model takes it that a library's call returns, unless a fault is played."""
    tally = Tally()
    text = f"{composing.PRELUDE}try: i = device.count() and 1\nexcept RuntimeError: show(1, 0)\n"
    tally.scripts({"main.py": text}, inputs=1)
    assert list(tally.wrong) == ["main.py"]
