"""How the time rules name a limit: in a message, and in a finding's identity."""

from rules.core.place import Place
from rules.core.prose import code, printable
from rules.core.regex import regex
from rules.model.world.tree import Kind, Limit, Node
from rules.repo.project import Project

_ASSIGNMENT = regex(
    r"""\s*(?:(?:export|local|readonly|declare|def|:|-\w*)\s+)*["'${]*([A-Za-z_][\w-]*)["']?\s*:?[=:]"""
)
_FETCHERS = ("gh", "git", "curl", "wget", "aws", "unzip", "tar", "jq", "pip", "apt", "apt-get", "sudo")
_LAUNCHED = regex(r"[\w.-]+\.(py|sh)$|(?<=/)[\w-]+$")


def written_at(limit: Limit) -> Place:
    """The line that holds its figure."""
    return limit.seconds.origins[0] if limit.seconds and limit.seconds.origins else limit.place


def lines_of(limit: Limit) -> tuple[Place, ...]:
    return (*(limit.seconds.origins if limit.seconds else ()), limit.place)


def line_at(project: Project, place: Place) -> str:
    return next(iter(project.lines(place.path, needed=False)[place.line - 1 : place.line]), "")


def variable_at(project: Project, place: Place) -> str | None:
    """The name that the line gives a value to."""
    match = _ASSIGNMENT.match(line_at(project, place)[:200])
    return match[1] if match else None


def label(node: Node) -> str:
    """What a person would call the node: a wrapper goes by what it runs."""
    while node.kind in (Kind.COMMAND, Kind.GROUP) and len(node.children) == 1 and node.name not in ("python", "pytest"):
        node = node.children[0]
    if node.kind is Kind.COMMAND and node.name in ("python", "pytest"):
        operands = (word.data.partition("::")[0] for word in node.argv[1:] if not word.data.startswith("-"))
        return next((match[0] for word in operands if (match := _LAUNCHED.search(word[-100:]))), node.name)
    if node.kind is Kind.TEST:
        return printable(node.name.rpartition("::")[2])
    return printable(node.name.rpartition("/")[2] if node.kind is Kind.SCRIPT else node.name)


def only_fetches(node: Node) -> bool:
    """Whether it is a step that runs none of the project's work, such as a checkout or a download."""
    commands = (each for each, _ in node.walk() if each.kind is Kind.COMMAND and not each.pause)
    is_named_so = node.name.lower().startswith(("download ", "pull ", "fetch ")) and "test" not in node.name.lower()
    is_seen_so = not node.opaque and all(each.name in _FETCHERS for each in commands)
    return node.kind is Kind.STEP and (is_named_so or is_seen_so)


def holder(node: Node) -> str:
    """Such as "the job", or the name of a step or test."""
    if node.kind is Kind.GROUP and node.name == "poll":
        return "the polling loop"
    nouns = {Kind.LANE: "job", Kind.STEP: "step", Kind.ALLOCATION: "allocation"}
    if node.kind is Kind.ALLOCATION or (node.kind is Kind.STEP and node.name == "run"):
        return f"the {nouns[node.kind]}"
    return f"the {nouns[node.kind]} {code(node.name)}" if node.kind in nouns else code(label(node))


def identity_of(node: Node, limit: Limit) -> tuple[str, str]:
    """A symbol and a subject for the node's limit, which hold no figure and do not depend on who launches it."""
    if node.kind is Kind.ALLOCATION:
        return "", limit.name
    if node.kind is Kind.LANE:
        return node.symbol, limit.name
    return node.symbol, f"{limit.name} of {node.name}"
