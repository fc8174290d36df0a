"""Every rule, by family. The rule `silent-skip` is `RULE` in the module `rules.legacy.skips.silent_skip`."""

from functools import cache
from importlib import import_module

from rules.checks.rule import Rule

FAMILIES = {
    "skips": ("silent-skip", "always-skipped", "skip-as-pass", "never-run"),
    "verdicts": ("exit-code-only", "lost-exit-status", "vacuous-check", "loosened-tolerance"),
    "budgets": (
        "wall-clock-overrun",
        "stale-timeout-math",
        "timeout-inversion",
        "unchecked-budget-input",
        "unbounded-launch",
        "stale-timing-claim",
    ),
    "devices": (
        "unsynced-timing",
        "stale-benchmark-state",
        "late-device-env",
        "global-rank-device",
        "memory-footprint",
        "implausible-results",
    ),
    "upkeep": ("copied-helper", "dead-assignment", "untested-config", "stray-files"),
    "runs": ("skipped-in-ci", "near-timeout"),
}
_MODULES = {
    name: f"rules.legacy.{family}.{name.replace('-', '_')}" for family, names in FAMILIES.items() for name in names
}
RULE_IDS = tuple(_MODULES)


def rule_named(rule_id: str) -> Rule:
    rule: Rule = import_module(_MODULES[rule_id]).RULE
    return rule


@cache
def all_rules() -> tuple[Rule, ...]:
    return tuple(rule_named(rule_id) for rule_id in RULE_IDS)
