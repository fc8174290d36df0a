"""Pipelines that Jinja renders."""

from rules.core.regex import regex
from rules.core.values import HOLE

_BRINGS_IN = regex(r"\{%-? *(include|import|from|extends|call)\b[^%]*%\}|\{\{(?! *matrix)[^{}]*\}\}")
_SILENT = regex(r"(?m)\{%[^%]*%\}|\{#[^#]*#\}|^[ \t]*#.*")
_SETTING = regex(r"(?m)^[ \t-]*(?!(?:commands?|args|steps|plugins):)[\w\"'.#/-]+:(?: .*)?$")
_KEY = regex(r"(?m)^[ \t-]*\w+: *\[?")


def has_expressions(text: str) -> bool:
    return "{%" in text or bool(_BRINGS_IN.search(text))


def commands_in(template: str) -> str:
    """The lines that may be commands, or whole steps, with all that is filled in unknown."""
    rendered = _SILENT.sub("", _BRINGS_IN.sub(HOLE, template))
    return _KEY.sub("", _SETTING.sub("", rendered))
