"""Everyday programs that run the rest of their arguments as a command."""

from collections.abc import Sequence
from itertools import takewhile

from msgspec.structs import replace

from rules.core.values import HOLE, Value, merged
from rules.model.machine import run_below
from rules.model.shell.files import shell_flags
from rules.model.shell.run import Snippet, run_inline, run_script
from rules.model.world.context import Context
from rules.model.world.durations import limit_from, seconds_of
from rules.model.world.flags import assignments, split_flags
from rules.model.world.tree import Node, Order, Word

_VALUED = {
    "time": "-f -o --format --output",
    "nice": "-n --adjustment",
    "ionice": "-c -n",
    "sudo": "-u -g -D --user --group",
    "stdbuf": "-i -o -e",
    "numactl": "-N -m -C -i -p --cpunodebind --membind --physcpubind",
    "flock": "-w -E --timeout --wait",
    "xvfb-run": "-s -n -e -f",
    "exec": "-a",
    "compute-sanitizer": "--tool --error-exitcode --log-file --target-processes --leak-check --launch-timeout",
    "cuda-memcheck": "--tool --error-exitcode --leak-check",
}
_WITH_ONE_OPERAND = ("taskset", "chrt", "flock")
_RUNNER_VALUED = (
    "-n --name -p --prefix --python --with --with-requirements --with-editable --extra --group --only-group --project "
    "--directory --cwd --package -e --environment --env-file --index --index-url --extra-index-url"
)
_MAX_XARGS_RUNS = 200


def timeout(node: Node, context: Context) -> None:
    words = node.argv[1:]
    rest = words if words and words[0].data == HOLE else split_flags(words, valued=_TIMEOUT_VALUED).rest
    if rest:
        node.limit = limit_from(rest[0], node.place, "timeout")
        run_below(node, rest[1:], context)


_TIMEOUT_VALUED = ("-k", "-s", "--kill-after", "--signal")


def env(node: Node, context: Context) -> None:
    flags = split_flags(node.argv[1:], valued=("-u", "--unset", "-C", "--chdir"))
    removed = {word.data for word in flags.all("-u", "--unset")}
    cleared = flags.has("-i", "--ignore-environment")
    context = replace(context, env={k: v for k, v in context.env.items() if not cleared and k not in removed})
    if folder := flags.get("-C", "--chdir"):
        context = context.within(cwd=context.folder(folder.data))
    _run_with_variables(node, flags.rest, context)


def _run_with_variables(node: Node, words: Sequence[Word], context: Context) -> None:
    leading = list(takewhile(lambda word: assignments([word]), words))
    run_below(node, words[len(leading) :], context.within(env=assignments(leading)))


def prefix(node: Node, context: Context) -> None:
    """A program that changes nothing of what we model."""
    rest = split_flags(node.argv[1:], valued=_VALUED.get(node.name, "").split()).rest
    rest = rest[node.name in _WITH_ONE_OPERAND :]
    if rest and rest[0].data == "-c":
        rest = (Value("sh"), *rest)
    _run_with_variables(node, rest, context)


def runner(node: Node, context: Context) -> None:
    """`uv run`, `conda run` and their like."""
    rest = split_flags(node.argv[1:]).rest
    if not rest or rest[0].data != "run":
        return
    flags = split_flags(rest[1:], valued=_RUNNER_VALUED.split())
    if folder := flags.get("--directory", "--cwd"):
        context = context.within(cwd=context.folder(folder.data))
    if node.name in ("hatch", "pixi", "pdm"):
        node.opaque = "it may run a task of the project's own"
    run_below(node, as_python(flags.rest, module=True) if flags.has("-m", "--module") else flags.rest, context)


def coverage(node: Node, context: Context) -> None:
    if len(node.argv) > 2 and node.argv[1].data == "run":
        valued = ("--source", "--rcfile", "--data-file", "--include", "--omit", "--concurrency", "--context")
        words = node.argv[2:]
        start = next((index for index, word in enumerate(words) if word.data == "-m"), None)
        rest = split_flags(words, valued=valued).rest if start is None else words[start:]
        run_below(node, as_python(rest), context)


def as_python(words: Sequence[Word], *, module: bool = False) -> tuple[Word, ...]:
    return (Value("python"), *([Value("-m")] if module else []), *words) if words else ()


def xargs(node: Node, context: Context) -> None:
    flags = split_flags(node.argv[1:], valued=("-I", "-n", "-P", "-L", "-d", "-a", "--max-args", "--max-procs"))
    marker, size = flags.get("-I"), flags.count("-n", "-L", "--max-args")
    if (workers := flags.get("-P", "--max-procs")) and workers.data != "1":
        node.order = Order.PARALLEL
    fed = context.stdin if context.stdin is not None and not flags.has("-a", "-d") else HOLE
    items = fed.splitlines() if marker or flags.has("-L") else fed.split()
    if HOLE in fed or len(items) > _MAX_XARGS_RUNS:
        items = [HOLE]
        node.times = None if marker or size else node.times
    step = 1 if marker else max(1, size.data if size else len(items))
    for start in range(0, len(items) if flags.rest else 0, step):
        if marker and marker.data:
            argv = [Value(word.data.replace(marker.data, items[start]), word.origins) for word in flags.rest]
        else:
            argv = [*flags.rest, *map(Value, items[start : start + step])]
        run_below(node, argv, context.within(stdin=None))


def sleep(node: Node, context: Context) -> None:
    parts = [seconds_of(word.data) for word in node.argv[1:]]
    if parts and None not in parts:
        node.pause = Value(sum(filter(None, parts)), merged(*(word.origins for word in node.argv[1:])))


def shell(node: Node, context: Context) -> None:
    options, letters, used = shell_flags([word.data for word in node.argv[1:]])
    rest = node.argv[1 + used :]
    if "n" in letters:
        return
    if "c" in letters and rest:
        run_text(node, rest[0], context, options, rest[2:])
    elif not rest or "s" in letters:
        run_text(node, Value(context.stdin or HOLE), context.within(stdin=None), options, rest)
    elif path := context.locate(rest[0].data):
        node.children.append(run_script(path, rest[1:], node.place, context, options, by_shebang=False))
    else:
        node.opaque = "the script is not in the repository"


def run_text(
    node: Node, text: Word, context: Context, options: frozenset[str] = frozenset(), args: Sequence[Word] = ()
) -> None:
    """Adds what a shell runs when it is given this text, which ends where the command does."""
    inner = context.entering(f"-c {node.place} {len(context.stack)}")
    if inner is None:
        node.opaque = "nested too deeply"
        return
    written = context.project.lines(node.place.path, needed=False)[node.place.line - 1 : node.place.end_line]
    aligned = _with_continued_lines(text.data, written)
    first = max(node.place.line, node.place.end_line - aligned.count("\n"))
    place = replace(node.place, line=first)
    outside = tuple(origin for origin in text.origins if not origin.overlaps(node.place))
    node.children.append(run_inline([Snippet(aligned, place, outside)], inner, options, args).node)


def _with_continued_lines(text: str, written: list[str]) -> str:
    """Quoting has joined the lines that end in a backslash. Blank lines make up for them, so that none shifts."""
    first, *rest = text.split("\n")
    if "\\\n" in text or not rest:
        return text
    wholes = "\n".join(written).replace("\\\n", "\0").split("\n")[-len(rest) :]
    if len(wholes) < len(rest):
        return text
    return "\n".join([first, *(line + "\n" * whole.count("\0") for line, whole in zip(rest, wholes, strict=True))])


def remote(node: Node, context: Context) -> None:
    rest = split_flags(node.argv[1:], valued=("-i", "-o", "-p", "-l", "-F", "-J", "-L", "-R")).rest[1:]
    text = Value(" ".join(word.data for word in rest) or context.stdin or HOLE, merged(*(w.origins for w in rest)))
    run_text(node, text, replace(context, cwd=None, env={}))
