"""Version tests that turn a newer version away."""

import ast
import itertools
import re
from collections.abc import Iterator

from rules.core.finding import Severity
from rules.core.prose import code
from rules.core.regex import regex
from rules.legacy.python.data import COMPARISONS
from rules.legacy.python.module import last_name
from rules.legacy.skips.skipping.verdict import Verdict
from rules.legacy.suites.conditions import definition_of
from rules.legacy.suites.formulas import Atom, Formula, atoms_of, truth_of
from rules.legacy.suites.guards import Guard

_ORDERINGS = (ast.Lt, ast.LtE, ast.Gt, ast.GtE)
_DOTTED = regex(r"(\d{1,4})\.(\d{1,4})(\.\d{1,4})?")
_TEXT_VERSIONS = regex(
    r"[\w.]+\.__version__|torch\.version\.(cuda|hip)|(importlib[._]metadata\.version|platform\.python_version)\(\)"
    r"|sys\.version"
)
_FIRST_TORCH_THAT_COMPARES_NUMBERS = (1, 10)


def misread_version(guard: Guard) -> Verdict | None:
    atoms = [atom for atom in atoms_of(guard.formula) if atom.operator and atom.left]
    return next(itertools.chain(_compared_as_text(guard, atoms), _compared_in_parts(guard, atoms)), None)


def _skips_when(formula: Formula, atom: Atom, truth: bool) -> bool:
    return truth_of(formula, lambda other: truth if other is atom else other.fixed) is True


def _compared_as_text(guard: Guard, atoms: list[Atom]) -> Iterator[Verdict]:
    for atom in atoms:
        bound = _DOTTED.fullmatch(atom.operand) if isinstance(atom.operand, str) else None
        if bound is None or atom.operator is None or atom.operator not in _ORDERINGS:
            continue
        major, minor = int(bound[1]), int(bound[2])
        if not _is_text(atom, (major, minor)):
            continue
        compare = COMPARISONS[atom.operator]
        for near in [*((major, other) for other in range(20) if other != minor), (major + 1, 0)]:
            as_text = compare(version := f"{near[0]}.{near[1]}", atom.operand)
            if as_text != compare(near, (major, minor)) and _skips_when(guard.formula, atom, as_text):
                side = "before" if version < atom.operand else "after"
                yield Verdict(
                    subject="version compared as text",
                    place=atom.place,
                    outcome=f"wrongly skipped wherever the version is {version}",
                    cause=f'{code(_written(atom))} compares text, in which "{version}" sorts {side} "{atom.operand}"',
                    advice="Compare `packaging.version.Version`s instead.",
                    related=(guard.place.noted("the skip"),),
                    severity=Severity.LOW if near > (major, minor) else Severity.MEDIUM,
                )
                break


def _written(atom: Atom) -> str:
    return atom.module.source.segment(atom.node) if isinstance(atom.node, ast.expr) else ""


def _is_text(atom: Atom, bound: tuple[int, int]) -> bool:
    if atom.left is None:
        return False
    module, node, position = definition_of(atom.module, atom.left)
    if atom.subject == "torch.__version__":
        return bound < _FIRST_TORCH_THAT_COMPARES_NUMBERS
    if _TEXT_VERSIONS.fullmatch(str(atom.subject)) or _TEXT_VERSIONS.fullmatch(f"{module.qualified(node)}()"):
        return True
    is_cut = isinstance(node, ast.Subscript) or last_name(node) in ("str", "join", "strip")
    return is_cut and not position and "__version__" in module.source.segment(node)


def _part(atom: Atom) -> str:
    """Whether the atom asks about a version's "major" or "minor" number."""
    written = atom.module.source.segment(atom.left).lower() if atom.left else ""
    is_version = re.search(r"version|capability", f"{written} {atom.subject}", re.IGNORECASE)
    for name, index in (("major", "[0]"), ("minor", "[1]")):
        if name in written or (is_version and written.endswith(index)):
            return name if type(atom.operand) is int else ""
    return ""


def _compared_in_parts(guard: Guard, atoms: list[Atom]) -> Iterator[Verdict]:
    majors, minors = ([atom for atom in atoms if _part(atom) == name] for name in ("major", "minor"))
    if len(majors) != 1 or len(minors) != 1 or majors[0].module is not minors[0].module:
        return
    (major,), (minor,) = majors, minors
    if major.operator not in _ORDERINGS or minor.operator not in _ORDERINGS:
        return

    def skips(first: int, second: int) -> bool | None:
        world = {major.subject: first, minor.subject: second}
        return truth_of(guard.formula, lambda atom: atom.holds_in(world))

    newer = major.operand + 1
    wants_new = skips(major.operand - 1, 99) is True and skips(newer, 99) is not True
    if wants_new and skips(major.operand, 99) is not True and skips(newer, 0) is True:
        yield Verdict(
            subject="version compared in parts",
            place=minor.place,
            outcome=f"wrongly skipped on version {newer}.0",
            cause=f"{code(_written(major))} and {code(_written(minor))} are tested apart, so a newer major version "
            "with a low minor one counts as too old",
            advice="Compare `(major, minor)` as one tuple.",
            related=(guard.place.noted("the skip"),),
        )
