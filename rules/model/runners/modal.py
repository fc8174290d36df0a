"""`modal run`, which waits for a function in a rented container. Sources: Modal's CLI reference and "Timeouts"."""

from msgspec.structs import replace

from rules.model.runners.python import module_file, run_code
from rules.model.world.context import Context
from rules.model.world.flags import split_flags
from rules.model.world.outcome import Outcome
from rules.model.world.programs import not_followed, unknown_program
from rules.model.world.texts import Text
from rules.model.world.tree import Node

_RUNS_APP = Text("import _stand_ins; _stand_ins.run_app()")


def run_modal(node: Node, context: Context) -> Outcome:
    if not (context.play.timed or context.play.lists_commands) or [word.data for word in node.argv[1:2]] != ["run"]:
        return unknown_program(node, context)
    flags = split_flags(node.argv[2:], valued=("-e", "--env", "-w", "--write-result"))
    target, _, function = flags.rest[0].data.partition("::") if flags.rest else ("", "", "")
    path = context.locate(target) if target.endswith(".py") else module_file(context, target)
    if path is None:
        return not_followed(node, context, "the app is not in the repository")
    node.detached = flags.has("-d", "--detach")
    words = ("-c", path, path.removesuffix(".py").replace("/", "."), function.rpartition(".")[2])
    run_code(node, replace(context, cwd=""), _RUNS_APP, [Text(word) for word in words])
    return unknown_program(node, context)
