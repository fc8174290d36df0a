"""Programs written from the rules' definitions alone, with no knowledge of how the engine reads them."""

from collections.abc import Callable

from tests.oracle.blind import exit_codes, figures, overruns, skips
from tests.oracle.blind.draft import VARIANTS, Draft
from tests.oracle.program import Program, Run

_WRITERS: dict[str, Callable[[Draft], Run]] = {
    "silent-skip": skips.write,
    "exit-code-only": exit_codes.write,
    "stale-timeout-math": figures.write,
    "wall-clock-overrun": overruns.write,
}


def generate(rule: str, seed: int) -> Program:
    return _compose(rule, seed, "")


def variants(program: Program) -> list[Program]:
    """The same pull request with other names, with one more helper, and with code in another module."""
    composed = [_compose(program.rule, program.seed, variant) for variant in VARIANTS]
    return [other for other in composed if other.head != program.head]


def _compose(rule: str, seed: int, variant: str) -> Program:
    aliases: dict[str, str] = {}
    base, head = (Draft(f"{rule} {seed}", variant, aliases, is_head=is_head) for is_head in (False, True))
    _WRITERS[rule](base)
    run = _WRITERS[rule](head)
    files = head.finish()
    return Program(
        rule=rule,
        seed=seed,
        base=base.finish(),
        head=files,
        places=tuple(sorted(files.keys() - head.scenery)),
        carriers=tuple(head.carriers),
        run=run,
        shape=tuple(head.shape),
        variant=variant,
        ignore_low=head.ignore_low,
    )
