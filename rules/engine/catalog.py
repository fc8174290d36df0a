"""Every rule. The row `"never-run": "checks.skips"` means `RULE` in the module `rules.checks.skips.never_run`."""

from functools import cache
from importlib import import_module

from rules.checks.rule import Rule
from rules.core.errors import InputError
from rules.core.prose import nearest

_PACKAGES = {
    "silent-skip": "checks.skips",
    "always-skipped": "checks.skips",
    "skip-as-pass": "checks.skips",
    "never-run": "checks.skips",
    "exit-code-only": "checks.verdicts",
    "lost-exit-status": "checks.verdicts",
    "vacuous-check": "checks.verdicts",
    "loosened-tolerance": "checks.verdicts",
    "wall-clock-overrun": "checks.budgets",
    "stale-timeout-math": "checks.budgets",
    "timeout-inversion": "checks.budgets",
    "unchecked-budget-input": "checks.budgets",
    "unbounded-launch": "checks.budgets",
    "stale-timing-claim": "checks.budgets",
    "unsynced-timing": "checks.devices",
    "stale-benchmark-state": "checks.devices",
    "late-device-env": "checks.devices",
    "global-rank-device": "checks.devices",
    "memory-footprint": "checks.devices",
    "implausible-results": "checks.devices",
    "copied-helper": "checks.upkeep",
    "dead-assignment": "checks.upkeep",
    "untested-config": "checks.upkeep",
    "stray-files": "checks.upkeep",
    "skipped-in-ci": "checks.runs",
    "near-timeout": "checks.runs",
}
RULE_IDS = tuple(_PACKAGES)


def family_of(rule_id: str) -> str:
    return _PACKAGES.get(rule_id, "").partition(".")[2]


FAMILIES = {
    family: tuple(rule_id for rule_id in RULE_IDS if family_of(rule_id) == family)
    for family in dict.fromkeys(map(family_of, RULE_IDS))
}


def is_legacy(rule_id: str) -> bool:
    return _PACKAGES.get(rule_id, "").startswith("legacy.")


def naming_of(rule_id: str) -> int:
    """The edition of a rule's symbols and subjects. It is stored with findings, and a rebuilt rule has the next."""
    return 2 if _PACKAGES.get(rule_id, "").startswith("checks.") else 1


def rule_named(rule_id: str) -> Rule:
    rule: Rule = import_module(f"rules.{_PACKAGES[rule_id]}.{rule_id.replace('-', '_')}").RULE
    return rule


def known_rule(name: str) -> Rule:
    """The rule that a person means."""
    rule_id = name.strip().lower().replace("_", "-")
    if rule_id not in RULE_IDS:
        raise InputError(f"there is no rule {name!r}; {nearest(rule_id, RULE_IDS)}")
    return rule_named(rule_id)


@cache
def all_rules() -> tuple[Rule, ...]:
    return tuple(rule_named(rule_id) for rule_id in RULE_IDS)
