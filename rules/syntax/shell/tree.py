"""The syntax tree of a shell script. Nodes compare by identity."""

from collections.abc import Iterator

from msgspec import Struct

from rules.core.place import Place


class Literal(Struct, eq=False):
    text: str
    quoted: bool


class Parameter(Struct, eq=False):
    """`$name`, or `${<prefix>name[index]<operator><operand>}`."""

    name: str
    quoted: bool
    prefix: str = ""
    index: "Phrase | None" = None
    operator: str = ""
    operand: "Phrase | None" = None


class Substitution(Struct, eq=False):
    """`$(body)`, or `<(body)` when it `is_file`."""

    body: "Statement"
    quoted: bool
    is_file: bool = False


class Arithmetic(Struct, eq=False):
    expression: "Phrase"


class ArrayLiteral(Struct, eq=False):
    items: tuple["Phrase", ...]


Part = Literal | Parameter | Substitution | Arithmetic | ArrayLiteral


class Phrase(Struct, eq=False):
    """A word as it is written, before expansion."""

    parts: tuple[Part, ...]
    text: str
    place: Place


class Assign(Struct, eq=False):
    name: str
    index: Phrase | None
    appends: bool
    value: Phrase
    place: Place


class Redirect(Struct, eq=False):
    descriptor: str
    operator: str
    target: Phrase
    """For a here-document, its body."""


class Simple(Struct, eq=False):
    place: Place
    assignments: tuple[Assign, ...]
    words: tuple[Phrase | Assign, ...]
    """Only `local`, `export` and their like have assignments among their words."""

    @property
    def program(self) -> str:
        return self.words[0].text if self.words and isinstance(self.words[0], Phrase) else ""


class Redirected(Struct, eq=False):
    place: Place
    body: "Statement"
    redirects: tuple[Redirect, ...]


class Pipeline(Struct, eq=False):
    place: Place
    stages: tuple["Statement", ...]


class Not(Struct, eq=False):
    place: Place
    body: "Statement"


class AndOr(Struct, eq=False):
    place: Place
    left: "Statement"
    operator: str
    right: "Statement"


class Block(Struct, eq=False):
    place: Place
    items: tuple["Statement", ...]


class Background(Struct, eq=False):
    place: Place
    body: "Statement"


class Subshell(Struct, eq=False):
    place: Place
    body: "Statement"


class If(Struct, eq=False):
    place: Place
    condition: "Statement"
    then: "Statement"
    otherwise: "Statement | None"


class For(Struct, eq=False):
    place: Place
    """Its header."""
    name: str
    words: tuple[Phrase, ...] | None
    body: "Statement"


class While(Struct, eq=False):
    """Also `until`, and a C-style `for`, which has a `step`."""

    place: Place
    """Its header."""
    condition: "Statement"
    body: "Statement"
    until: bool = False
    step: "Statement | None" = None


class CaseArm(Struct, eq=False):
    place: Place
    patterns: tuple[Phrase, ...]
    body: "Statement"
    ending: str
    """`;;`, `;&`, which runs the next arm too, or `;;&`, which goes on testing."""


class Case(Struct, eq=False):
    place: Place
    word: Phrase
    arms: tuple[CaseArm, ...]


class Function(Struct, eq=False):
    place: Place
    name: str
    body: "Statement"


class Calculate(Struct, eq=False):
    """`(( expression ))`"""

    place: Place
    expression: Phrase


class Conditional(Struct, eq=False):
    """`[[ words ]]`"""

    place: Place
    words: tuple[Phrase, ...]


class Unparsed(Struct, eq=False):
    place: Place


Statement = (
    Simple
    | Redirected
    | Pipeline
    | Not
    | AndOr
    | Block
    | Background
    | Subshell
    | If
    | For
    | While
    | Case
    | Function
    | Calculate
    | Conditional
    | Unparsed
)
Syntax = Statement | Part | Phrase | Assign | Redirect | CaseArm


class Script(Struct, frozen=True):
    body: Block
    comments: tuple[tuple[Place, str], ...]


_FIELDS: dict[type, tuple[str, ...]] = {}


def walk(root: Syntax) -> Iterator[Syntax]:
    """The node and everything inside it, in the order of the text."""
    pending = [root]
    while pending:
        node = pending.pop()
        yield node
        if type(node) not in _FIELDS:
            declared = reversed(type(node).__annotations__.items())
            _FIELDS[type(node)] = tuple(name for name, kind in declared if kind not in (str, bool, Place))
        for name in _FIELDS[type(node)]:
            value = getattr(node, name)
            if isinstance(value, tuple):
                pending.extend(reversed(value))
            elif value is not None:
                pending.append(value)
