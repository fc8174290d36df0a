from typing import Any

from rules.model.python.restated.natives import _find, _is_counted, _is_known, _unknown

I = IGNORECASE = 2
M = MULTILINE = 8
S = DOTALL = 16
X = VERBOSE = 64
A = ASCII = 256


class Match:
    def __init__(self, string: Any, spans: Any, names: Any) -> None:
        self.string, self._spans, self._names = string, spans, names

    def span(self, group: Any = 0) -> Any:
        return self._spans[self._names[group] if isinstance(group, str) else group]

    def start(self, group: Any = 0) -> Any:
        return self.span(group)[0]

    def end(self, group: Any = 0) -> Any:
        return self.span(group)[1]

    def __getitem__(self, group: Any) -> Any:
        start, end = self.span(group)
        return None if start < 0 else self.string[start:end]

    def group(self, *groups: Any) -> Any:
        return tuple(self[group] for group in groups) if len(groups) > 1 else self[groups[0] if groups else 0]

    def groups(self, default: Any = None) -> Any:
        return tuple(default if self[group] is None else self[group] for group in range(1, len(self._spans)))

    def groupdict(self, default: Any = None) -> Any:
        return {name: default if self[name] is None else self[name] for name in self._names}


class Pattern:
    def __init__(self, pattern: Any, flags: int = 0) -> None:
        self.pattern, self.flags = pattern, flags

    def _first(self, string: Any, how: str) -> Any:
        found = _find(self.pattern, self.flags, string, how)
        if not _is_counted(found):
            return _unknown("what the pattern matches is not known", *found)
        return Match(string, *found[0]) if found else None

    def search(self, string: Any) -> Any:
        return self._first(string, "search")

    def match(self, string: Any) -> Any:
        return self._first(string, "match")

    def fullmatch(self, string: Any) -> Any:
        return self._first(string, "fullmatch")

    def _all(self, string: Any, use: Any) -> Any:
        found = _find(self.pattern, self.flags, string, "finditer")
        if not _is_counted(found):
            return _unknown("what the pattern matches is not known", *found)
        return use([Match(string, *one) for one in found])

    def finditer(self, string: Any) -> Any:
        return self._all(string, iter)

    def findall(self, string: Any) -> Any:
        return self._all(string, lambda matches: [_found(match, match.groups(string[:0])) for match in matches])

    def split(self, string: Any, maxsplit: int = 0) -> Any:
        return self._all(string, lambda matches: _parted(string, matches[: maxsplit or None], Match.groups))

    def sub(self, repl: Any, string: Any, count: int = 0) -> Any:
        def replacement(match: Match) -> Any:
            if callable(repl):
                return [repl(match)]
            return [_expanded(match, repl) if isinstance(repl, str) and "\\" in repl else repl]

        return self._all(
            string, lambda matches: string[:0].join(_parted(string, matches[: count or None], replacement))
        )


def _found(match: Match, groups: Any) -> Any:
    return groups if len(groups) > 1 else groups[0] if groups else match[0]


def _parted(string: Any, matches: Any, between: Any) -> Any:
    parts, position = [], 0
    for match in matches:
        parts += [string[position : match.start()], *between(match)]
        position = match.end()
    return [*parts, string[position:]]


def _expanded(match: Match, template: str) -> Any:
    def part(escape: Match) -> Any:
        name = escape[1] or escape[2]
        if name is None:
            return {"n": "\n", "t": "\t", "\\": "\\"}.get(escape[3]) or _unknown("the escape is not modelled")
        return match[int(name) if name.isdigit() else name] or ""

    return Pattern(r"\\(?:([1-9]\d?)|g<(\w+)>|(.))").sub(part, template)


def compile(pattern: Any, flags: int = 0) -> Pattern:
    return pattern if _is_known(pattern) and isinstance(pattern, Pattern) else Pattern(pattern, flags)


def search(pattern: Any, string: Any, flags: int = 0) -> Any:
    return compile(pattern, flags).search(string)


def match(pattern: Any, string: Any, flags: int = 0) -> Any:
    return compile(pattern, flags).match(string)


def fullmatch(pattern: Any, string: Any, flags: int = 0) -> Any:
    return compile(pattern, flags).fullmatch(string)


def finditer(pattern: Any, string: Any, flags: int = 0) -> Any:
    return compile(pattern, flags).finditer(string)


def findall(pattern: Any, string: Any, flags: int = 0) -> Any:
    return compile(pattern, flags).findall(string)


def split(pattern: Any, string: Any, maxsplit: int = 0, flags: int = 0) -> Any:
    return compile(pattern, flags).split(string, maxsplit)


def sub(pattern: Any, repl: Any, string: Any, count: int = 0, flags: int = 0) -> Any:
    return compile(pattern, flags).sub(repl, string, count)
