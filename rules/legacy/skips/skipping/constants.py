"""Skip conditions that hold on every machine."""

import itertools
import re

from rules.core.finding import Edit, Severity
from rules.core.prose import code, listed
from rules.core.regex import regex
from rules.legacy.python import rewrite
from rules.legacy.python.scopes import parameters
from rules.legacy.skips.skipping.verdict import Verdict
from rules.legacy.suites.formulas import Atom, always_holds, atoms_of, either, truth_in
from rules.legacy.suites.guards import Guard

_MAX_GUARDS = 8
_LONG = 120
_CLAIMS_A_CONDITION = regex(r"requir|\bneeds?\b|\bonly\b|not (available|installed|found)", re.IGNORECASE)


def constant_skip(guard: Guard) -> Verdict | None:
    """One guard that cannot be false."""
    if not always_holds(guard.formula):
        return None
    atoms = atoms_of(guard.formula)
    if slip := next((atom for atom in atoms if atom.uncalled), None):
        return _uncalled(slip, guard)
    fixed = [atom for atom in atoms if atom.fixed is not None]
    for atom in fixed:
        match atom.subject:
            case ("misnamed", str(name)):
                cause = f"{code(name)} is the name of a distribution, and no module has a `-` in its name"
                return Verdict(subject=name, place=atom.place, cause=cause, advice="Give the name that is imported.")
    is_literal = len(atoms) == 1 and isinstance(getattr(atoms[0].node, "value", None), bool)
    says_so = len(guard.reason.split()) > 2 and not _CLAIMS_A_CONDITION.search(guard.reason)
    if (is_literal and says_so) or any(not atom.module.project.is_harness(atom.module.path) for atom in fixed):
        return None  # a plain skip by another name, or a constant of the library that a build may rewrite
    if re.search(r"\b(self|cls)\.\w", guard.text):
        return None  # each subclass sets the attribute for itself
    return Verdict(
        subject="constant condition",
        place=guard.place,
        cause=f"the condition {code(guard.text if len(guard.text) < _LONG else guard.place)} is always true",
        advice="Restore the real condition, or use a plain skip that says why?",
        related=tuple(atom.place.noted("always the same") for atom in fixed[:3]),
        severity=Severity.MEDIUM if is_literal else Severity.HIGH,
    )


def _uncalled(slip: Atom, guard: Guard) -> Verdict:
    name = slip.module.source.segment(slip.uncalled) if slip.uncalled else ""
    return Verdict(
        subject=f"uncalled {name}",
        place=slip.place,
        cause=f"{code(name)} is the function itself, not its result, and the skip condition is always true",
        advice="Call it.",
        related=(guard.place.noted("the skip"),),
        fix=_call_it(slip),
        severity=Severity.HIGH,
    )


def _call_it(slip: Atom) -> tuple[Edit, ...]:
    if slip.uncalled is None:
        return ()
    found = slip.module.resolve(slip.uncalled)
    if found and found.function:
        signature = found.function.args
        optional = (signature.vararg, signature.kwarg)
        if any(
            default is None and each not in optional and each.arg != "self" for each, default in parameters(signature)
        ):
            return ()
    source = slip.module.source
    return (rewrite.replace(source, slip.uncalled, f"{source.segment(slip.uncalled)}()"),)


def complementary_skips(guards: list[Guard]) -> Verdict | None:
    """Guards of which one always holds."""
    guards = [guard for guard in guards if truth_in(guard.formula, {}) is None][:_MAX_GUARDS]
    if len(guards) < 2 or not _cover_all(guards):
        return None
    pairs = (list(pair) for pair in itertools.combinations(guards, 2) if _cover_all(list(pair)))
    culprits = sorted(next(pairs, guards), key=lambda guard: guard.place)
    return Verdict(
        subject="complementary conditions",
        place=culprits[-1].place,
        cause=f"on every machine either {listed([code(guard.text) for guard in culprits], conjunction='or')} holds",
        advice="Is one of the conditions too wide, or should the dead tests be deleted?",
        related=tuple(guard.place.noted("the other skip") for guard in culprits[:-1]),
        severity=Severity.HIGH,
    )


def _cover_all(guards: list[Guard]) -> bool:
    return always_holds(either(*(guard.formula for guard in guards)))
