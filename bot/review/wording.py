"""How one finding reads."""

import re

from bot.review.markdown import Links, block, bullets, clipped, link, paragraphs, plain
from bot.review.markers import Record
from rules.api import Finding, Severity, code, digest_of, printable

_MAX_GIST = 400
_MAX_MESSAGE = 3000
_MAX_EVIDENCE = 3000
_MAX_BLOCK = 6000
_LINE_NUMBER = re.compile(r"(?<=[^\s\d]):\d+|(?<=\bline )\d+|^@@ .*? @@", re.MULTILINE)


def short(commit: str) -> str:
    return code(commit[:7])


def heading(severity: Severity, rule: str) -> str:
    return f"**{severity.capitalize()}** · {rule}"


def short_gist(finding: Finding) -> str:
    """Markdown cannot be cut safely, so a gist that is too long gives way to the rule's name."""
    gist = " ".join(printable(finding.gist).split()).rstrip(".")
    return gist if 0 < len(gist) <= _MAX_GIST else f"a {code(finding.rule)} finding"


def content_digest(finding: Finding) -> str:
    """Changes with a finding's words and figures, but not when its lines move."""
    texts = [_LINE_NUMBER.sub("", text or "") for text in (finding.message, finding.evidence, finding.chart)]
    related = [(place.path, _LINE_NUMBER.sub("", place.note)) for place in finding.related]
    suggestion = finding.suggestion and finding.suggestion.text
    return digest_of(finding.severity.value, finding.place.path, texts, related, suggestion, finding.links)


def in_thread(finding: Finding, links: Links, *, anchored: bool = True) -> str:
    """A thread that is no longer `anchored` on the finding's lines can carry no suggestion."""
    title = heading(finding.severity, finding.rule) + ("" if anchored else f" · now at {links.to(finding.place)}")
    return paragraphs(title, _details(finding, links, anchored=anchored))


def in_body(finding: Finding, key: str, links: Links) -> str:
    title = f"{heading(finding.severity, finding.rule)} · {links.to(finding.place)} · <sub>id {code(key)}</sub>"
    return paragraphs(title, _details(finding, links, anchored=False))


def in_brief(record: Record, links: Links) -> str:
    """Stands in a review's body for a finding that has ended."""
    title = f"{heading(record.severity, record.rule)} · {links.to(record.place, record.seen.commit)}"
    return f"{title}: {record.gist}." if record.is_open else f"~~{title}: {record.gist}~~\n\n{record.note}"


def _details(finding: Finding, links: Links, *, anchored: bool) -> str:
    message = printable(finding.message) if len(finding.message) <= _MAX_MESSAGE else f"{short_gist(finding)}."
    jobs = [link(code(title), url) for title, url in finding.links]
    return paragraphs(
        message,
        finding.evidence and _evidence(finding.evidence),
        _suggestion(finding, anchored=anchored),
        bullets(_related(finding, links) + jobs, room=4000),
        _chart(finding.chart),
    )


def _related(finding: Finding, links: Links) -> list[str]:
    by_note: dict[str, list[str]] = {}
    for place in finding.related:
        by_note.setdefault(place.note, []).append(links.to(place))
    return [", ".join(places) + (f": {plain(note)}" if note else "") for note, places in by_note.items()]


def _evidence(text: str) -> str:
    is_diff = re.search(r"^(--- .*\n\+\+\+ |@@ )", text, re.MULTILINE)
    return block(printable(clipped(text.replace("\r\n", "\n"), _MAX_EVIDENCE)), "diff" if is_diff else "")


def _suggestion(finding: Finding, *, anchored: bool) -> str | None:
    edit = finding.suggestion
    if edit is None or len(edit.text) > _MAX_BLOCK:
        return None
    as_lf = edit.text.replace("\r\n", "\n")
    if anchored and printable(as_lf) == as_lf:  # nobody should commit characters that they cannot see
        return block(edit.text, "suggestion")
    lines = f"line {edit.line}" if edit.line == edit.end_line else f"lines {edit.line} to {edit.end_line}"
    return f"Replace {lines} with:\n\n{block(printable(as_lf))}" if edit.text else f"Delete {lines}."


def _chart(source: str | None) -> str | None:
    if not source or len(source) > _MAX_BLOCK:
        return None
    return f"<details><summary>Timeline</summary>\n\n{block(printable(source), 'mermaid')}\n\n</details>"
