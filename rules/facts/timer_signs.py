"""Cheap signs that a Python file times work on a GPU in a way that is worth playing. They are never evidence."""

from rules.core.regex import Sign, regex
from rules.facts.parts import sources_of
from rules.model.ci.mentions import imported_by
from rules.model.devices.table import IN_PLACE_METHODS
from rules.model.python import effects, finder
from rules.model.python.finder import is_in_large_package
from rules.repo.project import Project
from rules.syntax.python.source import Source

_CLOCK = r"\btime(_ns)?\(\)|\.time\b|import .*\btime as|perf_counter|monotonic|default_timer|\.now\("
_TIMER = r"timeit|def \w+\([^)]*\bbenchmark\b|(with|@|=) *[\w.]*(?i:tim(er|ed|ing)s?|watch|clock)(_\w+|[A-Z]\w*)?[(\n]"
TIMES = Sign(rf"{_CLOCK}|{_TIMER}|elapsed_time|do_bench|cupyx")
_READS_A_CLOCK, _USES_A_TIMER = regex(_CLOCK), Sign(_TIMER)
_READING_KEPT = regex(r"\s*([\w.]+) = [\w.]+\(\)\s*(#.*)?$")
_WAIT = regex(r"\s*[\w.]*(synchronize|block_until_ready)\(")
_DEADLINE = regex(r"^\s*(while|if|elif) |\(\) [+<>]")
_NAMES_A_GPU = Sign(r"importorskip|cuda['\"(:]")
_IN_PLACE = Sign(rf"\.({'|'.join(IN_PLACE_METHODS)})\(|(all_|dist\.)reduce\b|inplace *= *True|\bout=")
_MAY_BE_IN_PLACE = Sign(r"[*/]= |getattr\([^()]*\)\(")
_CALLED = regex(r"\b(\w+)\(")
_CALLED_FOR_EFFECT = regex(r"(?m)(?:^ +|lambda: *)(\w+)[\w.]*\(")
_PREAMBLE = regex(r"preamble|prologue|rearm|(^|_)(reset|clear)(_|$)")
_MAY_HAVE_A_PREAMBLE = Sign(r"preamble|prologue|rearm|reset|clear")
_BOOKKEEPING = regex(r"cache|memory|stat|seed|log|timer|parameters|dynamo")
_MAX_IMPORTS = 20


class _UnwaitedClock(Sign):
    """A reading that may end a stretch, and does not stand right under a wait."""

    def is_in(self, text: str) -> bool:
        if not super().is_in(text):
            return False
        lines = [line for line in text.split("\n") if line.strip() and not line.lstrip().startswith("#")]
        for before, line in zip(["", *lines], lines, strict=False):
            if _READS_A_CLOCK.search(line) and not (_WAIT.match(before) or _DEADLINE.search(line)):
                kept = _READING_KEPT.match(line)
                if not kept or f"{kept[1]} -" in text or f"{kept[1]}-" in text:
                    return True
        return _USES_A_TIMER.is_in(text)


UNWAITED_CLOCK = _UnwaitedClock(f"{_CLOCK}|{_TIMER}")


def may_use_a_gpu(project: Project, path: str) -> bool:
    """A helper may be handed the work of any of its users."""
    text = project.text(path, needed=False) or ""
    if "def test" not in text and "__main__" not in text:
        return True
    texts = (project.text(each, needed=False) or "" for each in (path, *sources_of(project, path)))
    return any(finder.IMPORTS_A_GPU_LIBRARY.is_in(each) or _NAMES_A_GPU.is_in(each) for each in texts)


def is_preamble(name: str) -> bool:
    return bool(_PREAMBLE.search(name)) and not _BOOKKEEPING.search(name)


def names_a_preamble(text: str) -> bool:
    return _MAY_HAVE_A_PREAMBLE.is_in(text) and any(map(is_preamble, set(_CALLED.findall(text)) - {"clear"}))


def may_keep_state(project: Project, path: str) -> bool:
    """Whether something that it calls may work in place, or need to be readied."""
    others = [*sources_of(project, path), *imported_by(project, path)][:_MAX_IMPORTS]
    texts = {one: project.text(one, needed=False) or "" for one in (path, *others)}
    near = (text for one, text in texts.items() if project.is_harness(one) or not is_in_large_package(project, one))
    if _MAY_BE_IN_PLACE.is_in(texts[path]) or any(map(_IN_PLACE.is_in, near)):
        return True
    if any(map(names_a_preamble, texts.values())):
        return True
    source = project.parsed(path, Source, needed=False)
    called = {source.aliases.get(name, "") for name in _CALLED_FOR_EFFECT.findall(source.text)} if source else set()
    foreign = (name for name in called if name and effects.may_act(name.partition(".")[0]))
    is_unknown = any(not (finder.is_standard(name) or finder.is_own(project, name, path)) for name in foreign)
    return is_unknown or bool(project.search(["preamble("], "*.py"))
