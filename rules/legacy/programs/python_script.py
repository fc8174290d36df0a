"""What `python script.py` launches."""

from collections.abc import Sequence

from rules.core.place import Place
from rules.core.values import HOLE
from rules.legacy.launch.machine import run_below
from rules.legacy.python.launch_calls import may_launch
from rules.legacy.python.launches import script_nodes
from rules.legacy.python.module import load
from rules.model.python.finder import find_module
from rules.model.world.context import Context
from rules.model.world.tree import Kind, Node, Word

_MAX_NESTED_SCRIPTS = 2


def script_words(argv: Sequence[Word]) -> tuple[str, Sequence[Word]]:
    """What a `python` command runs (a file, `-m module` or `-c`), and the arguments that this gets."""
    words = list(argv[1:])
    while words and words[0].data.startswith("-") and words[0].data not in ("-m", "-c", "-"):
        del words[: 2 if words[0].data in ("-W", "-X") else 1]
    if words[1:] and words[0].data == "-m":
        return f"-m {words[1].data}", words[2:]
    return (words[0].data, words[1:]) if words else ("-", ())


def script_of(argv: Sequence[Word], context: Context) -> str | None:
    """The repository's file that a `python` command runs."""
    target, _ = script_words(argv)
    if not target.startswith("-"):
        return context.locate(target)
    if not target.startswith("-m ") or HOLE in target:
        return None
    importer = f"{context.cwd or ''}/script.py".lstrip("/")
    found = find_module(context.project, f"{target[3:]}.__main__", importer)
    found = found or find_module(context.project, target[3:], importer)
    if found:
        context.note(found)
    return found


def expand(node: Node, context: Context) -> None:
    target, arguments = script_words(node.argv)
    path = script_of(node.argv, context)
    if path is None:
        if not target.startswith("-"):
            node.opaque = "the script is unknown" if HOLE in target else "the script is not in the repository"
        return
    if not may_launch(context.project, path):
        return
    running = [key for key in context.stack if key.endswith(".py")]
    if path in running:
        return  # a test that starts its own file as a worker
    inner = context.entering(path) if len(running) < _MAX_NESTED_SCRIPTS else None
    module = load(context.project, path) if inner else None
    if module is None or inner is None:
        node.opaque = "the script cannot be followed"
    elif children := script_nodes(module, arguments, inner):
        node.children.append(Node(kind=Kind.SCRIPT, name=path, place=Place.at(path, 1), children=children))
        _fill_in_wrapped(node, arguments, context)


def _fill_in_wrapped(node: Node, arguments: Sequence[Word], context: Context) -> None:
    """A script that is given `-- COMMAND`, and launches one program that it does not name, launches that command."""
    words = [word.data for word in arguments]
    if "--" not in words[:-1]:
        return
    unknown = [below for below, _ in node.walk() if below.name == HOLE and below.opaque and not below.children]
    if len(unknown) == 1:
        unknown[0].opaque = None
        run_below(unknown[0], arguments[words.index("--") + 1 :], context)
