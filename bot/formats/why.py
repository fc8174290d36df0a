"""The account of `skipjack why`, for a person at a terminal. It shows what the JSON form holds."""

from collections.abc import Iterator
from typing import Any, TextIO

from bot.formats.terminal import console_for, styled
from rules.api import code, counted, duration

Entry = dict[str, Any]
Row = tuple[str, str]
"""A line and its style."""

_MAX_LANES = 6
_MAX_COMMAND = 100
_VERDICTS = {True: ("runs in", "green"), None: ("may run in", "yellow"), False: ("not in", "red")}


def print_account(account: Entry, stream: TextIO) -> None:
    console = console_for(stream)
    blocks = [list(_test_rows(test)) for test in account["tests"]]
    blocks += [
        [(f"{each['name']}{_at(each)}", "bold"), (f"  {each['reason']}", "red")] for each in account["uncollected"]
    ]
    blocks += [[(f"not read: {file['path']}: {file['reason']}", "yellow")] for file in account["unread"]]
    for number, rows in enumerate(blocks):
        if number:
            console.print()
        for text, style in rows:
            console.print(styled(text.replace("\n", " ")), style=style or None, soft_wrap=True)


def _at(entry: Entry) -> str:
    return f"  ({entry['path']}:{entry['line']})" if entry["path"] else ""


def _test_rows(test: Entry) -> Iterator[Row]:
    yield f"{test['id']}  (line {test['line']})", "bold"
    factors = " × ".join(f"{axis['count'] or '?'} {','.join(axis['names'])}".strip() for axis in test["parameters"])
    cases = "unknown" if test["cases"] is None else test["cases"]
    yield f"  cases: {cases}{f' = {factors}' if factors else ''}", ""
    if test["marks"]:
        yield f"  marks: {', '.join(test['marks'])}", ""
    for skip in test["skips"]:
        when = f"if {code(skip['condition'])}" if skip["condition"] else "always"
        yield f"  skips {when}{': ' if skip['reason'] else ''}{skip['reason']}{_at(skip)}", ""
    if test["always_skipped"]:
        yield f"  {test['always_skipped']}", "red"
    if memory := test["gpu_memory"]:
        yield f"  GPU memory at worst: at least {memory['summary']}", ""
        yield from ((f"      {term}", "dim") for term in memory["terms"])
    yield from _lane_rows(test["lanes"])
    if test["selected"] is False:
        yield "  No lane that Skipjack can read runs it.", "bold red"
    elif not test["lanes"]:
        yield "  No lane of this repository runs Python tests.", "yellow"
    for place in test["named_at"][:_MAX_LANES]:
        yield f"  its file is named at {place['path']}:{place['line']}", "dim"


def _lane_rows(lanes: list[Entry]) -> Iterator[Row]:
    for verdict, (words, style) in _VERDICTS.items():
        alike = [lane for lane in lanes if lane["selected"] is verdict]
        for lane in alike[:_MAX_LANES]:
            events = f" on {', '.join(lane['triggers'])}" if lane["triggers"] and verdict else ""
            cases = "" if lane["cases"] is None else f", {counted(lane['cases'], 'case')}"
            why = f": {lane['reason']['text']}" if lane["reason"] else ""
            yield f"  {words} {code(lane['lane'])}{events}{cases}{why}{_at(lane['reason'] or lane)}", style
            if verdict:
                yield from _chain_rows(lane)
        if len(alike) > _MAX_LANES:
            yield f"  {words} {counted(len(alike) - _MAX_LANES, 'more lane')}; --format json lists them", style


def _chain_rows(lane: Entry) -> Iterator[Row]:
    for link in lane["chain"]:
        name = link["name"]
        yield f"      → {name if len(name) <= _MAX_COMMAND else name[:_MAX_COMMAND] + '…'}{_at(link)}", ""
    for limit in lane["limits"]:
        amount = "unknown" if limit["seconds"] is None else duration(limit["seconds"])
        source = "the platform's default" if limit["default"] else limit["name"]
        yield f"      limit: {amount}, {source}{_at(limit)}", "dim"
