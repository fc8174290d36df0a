"""pytest's command line."""

from collections import defaultdict
from collections.abc import Iterable

from msgspec import Struct, field

from rules.core.values import HOLE, Value
from rules.model.world.tree import Word

_SHORT_WITH_VALUE = "Wckmnopr"
_LONG_NAMES = {"--config-file": "-c", "--inifile": "-c", "--override-ini": "-o", "--numprocesses": "-n"}

# pytest's own options and those of the common plugins. Any other may or may not take the next word.
_WITH_VALUE = """
    alluredir anyio-mode assert asyncio-mode basetemp benchmark-json capture code-highlight color confcutdir
    config-file count cov-config cov-context cov-fail-under cov-report csv deselect dist doctest-glob durations
    durations-min durations-path group html hypothesis-profile hypothesis-seed ignore ignore-glob import-mode inifile
    json-report-file junit-prefix junit-xml junitprefix junitxml log-cli-date-format log-cli-format log-cli-level
    log-date-format log-disable log-file log-file-format log-file-level log-format log-level make-reports
    max-worker-restart maxfail maxprocesses num-shards numprocesses only-rerun override-ini pythonwarnings
    random-order-seed randomly-seed report-log reruns reruns-delay rootdir session-timeout shard-id show-capture splits
    splitting-algorithm tb test-group test-group-count timeout timeout-method timeout_method tx verbosity
"""
_WITH_OPTIONAL_VALUE = "cache-show cov debug"
_SWITCHES = """
    cache-clear co collect-only collectonly continue-on-collection-errors cov-append cov-branch
    disable-pytest-warnings disable-warnings doctest-modules exitfirst failed-first ff fixtures forked full-trace help
    instafail json-report keep-duplicates last-failed lf markers nf no-cov no-header no-summary noconftest pyargs quiet
    runxfail setup-only setup-plan setup-show showlocals strict strict-config strict-markers verbose version with-mpi
"""
_SHOWING = """
    --collect-only --co --collectonly --version -V --help -h --fixtures --funcargs --fixtures-per-test --markers
    --setup-only --setuponly --setup-plan --setupplan --cache-show
"""
_TAKES_VALUE = {f"--{name}" for name in _WITH_VALUE.split()}
_MAY_TAKE_VALUE = {f"--{name}" for name in _WITH_OPTIONAL_VALUE.split()}
_TAKES_NONE = {f"--{name}" for name in _SWITCHES.split()}


class Arguments(Struct):
    options: dict[str, list[Word]] = field(default_factory=lambda: defaultdict(list))
    """The values of each option, in order. A switch has its own word."""
    targets: list[Word] = field(default_factory=list)
    ambiguous: list[Word] = field(default_factory=list)
    """Words after a plugin's option: its value, or else targets."""
    unknown: list[Word] = field(default_factory=list)
    """Words of which nothing is known. Each may be any number of options and targets."""

    def last(self, name: str) -> Word | None:
        return self.options[name][-1] if name in self.options else None

    def all(self, name: str) -> list[Word]:
        return self.options.get(name, [])

    @property
    def only_shows(self) -> str | None:
        """The option because of which no test runs."""
        return next((flag for flag in _SHOWING.split() if flag in self.options), None)


def parse_arguments(words: Iterable[Word]) -> Arguments:
    arguments = Arguments()
    pending = list(words)[::-1]
    while pending:
        word = pending.pop()
        text = word.data
        if text == "--":
            arguments.targets += pending[::-1]
            break
        if text.startswith("@") or (HOLE in text and not text.strip(f"{HOLE}- ")):
            arguments.unknown.append(word)
        elif text.startswith("--"):
            _read_long_option(arguments, word, pending)
        elif text.startswith("-"):
            _read_short_options(arguments, word, pending)
        elif text:
            arguments.targets.append(word)
    return arguments


def _read_long_option(arguments: Arguments, word: Word, pending: list[Word]) -> None:
    name, equals, text = word.data.partition("=")
    value = word
    value_follows = bool(pending) and not pending[-1].data.startswith("-")
    if equals:
        value = Value(text, word.origins)
    elif (name in _TAKES_VALUE and pending) or (name in _MAY_TAKE_VALUE and value_follows):
        value = pending.pop()
    elif name not in _TAKES_NONE and value_follows:
        arguments.ambiguous.append(pending.pop())
    arguments.options[_LONG_NAMES.get(name, name)].append(value)


def _read_short_options(arguments: Arguments, word: Word, pending: list[Word]) -> None:
    for index, letter in enumerate(word.data[1:], start=2):
        if letter not in _SHORT_WITH_VALUE:
            arguments.options[f"-{letter}"].append(word)
            continue
        if rest := word.data[index:]:
            arguments.options[f"-{letter}"].append(Value(rest.removeprefix("="), word.origins))
        elif pending:
            arguments.options[f"-{letter}"].append(pending.pop())
        return
