"""Pull requests written with the model in view, and aimed at the constructs that it is likeliest to misread."""

import random
from dataclasses import replace

from tests.oracle.informed import budgets, skips, verdicts
from tests.oracle.informed.layout import Layout, renamed
from tests.oracle.program import Program

_BUILDERS = {
    "silent-skip": skips.silent_skip,
    "exit-code-only": verdicts.exit_code_only,
    "stale-timeout-math": budgets.stale_timeout_math,
    "wall-clock-overrun": budgets.wall_clock_overrun,
}


def _built(rule: str, seed: int, *, moved: bool) -> Program:
    chance = random.Random(f"informed {rule} {seed}")
    return replace(_BUILDERS[rule](chance, Layout.drawn(chance, moved=moved)), rule=rule, seed=seed)


def generate(rule: str, seed: int) -> Program:
    return _built(rule, seed, moved=False)


def variants(program: Program) -> list[Program]:
    """With names that say nothing, and with the helpers moved into or out of a module of their own."""
    moved = _built(program.rule, program.seed, moved=True)
    return [replace(renamed(program), variant="renamed"), replace(moved, variant="moved")]
