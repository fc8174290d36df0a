"""The syntax tree of a shell script. Nodes compare by identity."""

from collections.abc import Iterator
from dataclasses import dataclass, fields

from rules.finding import Place


@dataclass(eq=False, slots=True)
class Literal:
    text: str
    quoted: bool


@dataclass(eq=False, slots=True)
class Parameter:
    """`$name`, or `${<prefix>name[index]<operator><operand>}`."""

    name: str
    quoted: bool
    prefix: str = ""
    index: "Phrase | None" = None
    operator: str = ""
    operand: "Phrase | None" = None


@dataclass(eq=False, slots=True)
class Substitution:
    """`$(body)`, or `<(body)` when it `is_file`."""

    body: "Statement"
    quoted: bool
    is_file: bool = False


@dataclass(eq=False, slots=True)
class Arithmetic:
    expression: "Phrase"


@dataclass(eq=False, slots=True)
class ArrayLiteral:
    items: tuple["Phrase", ...]


Part = Literal | Parameter | Substitution | Arithmetic | ArrayLiteral


@dataclass(eq=False, slots=True)
class Phrase:
    """A word as it is written, before expansion."""

    parts: tuple[Part, ...]
    text: str
    place: Place


@dataclass(eq=False, slots=True)
class Assign:
    name: str
    index: Phrase | None
    appends: bool
    value: Phrase
    place: Place


@dataclass(eq=False, slots=True)
class Redirect:
    descriptor: str
    operator: str
    target: Phrase
    """For a here-document, its body."""


@dataclass(eq=False, slots=True)
class Simple:
    place: Place
    assignments: tuple[Assign, ...]
    words: tuple[Phrase | Assign, ...]
    """Only `local`, `export` and their like have assignments among their words."""

    @property
    def program(self) -> str:
        return self.words[0].text if self.words and isinstance(self.words[0], Phrase) else ""


@dataclass(eq=False, slots=True)
class Redirected:
    place: Place
    body: "Statement"
    redirects: tuple[Redirect, ...]


@dataclass(eq=False, slots=True)
class Pipeline:
    place: Place
    stages: tuple["Statement", ...]


@dataclass(eq=False, slots=True)
class Not:
    place: Place
    body: "Statement"


@dataclass(eq=False, slots=True)
class AndOr:
    place: Place
    left: "Statement"
    operator: str
    right: "Statement"


@dataclass(eq=False, slots=True)
class Block:
    place: Place
    items: tuple["Statement", ...]


@dataclass(eq=False, slots=True)
class Background:
    place: Place
    body: "Statement"


@dataclass(eq=False, slots=True)
class Subshell:
    place: Place
    body: "Statement"


@dataclass(eq=False, slots=True)
class If:
    place: Place
    condition: "Statement"
    then: "Statement"
    otherwise: "Statement | None"


@dataclass(eq=False, slots=True)
class For:
    place: Place
    """Its header."""
    name: str
    words: tuple[Phrase, ...] | None
    body: "Statement"


@dataclass(eq=False, slots=True)
class While:
    """Also `until`, and a C-style `for`, which has a `step`."""

    place: Place
    """Its header."""
    condition: "Statement"
    body: "Statement"
    until: bool = False
    step: "Statement | None" = None


@dataclass(eq=False, slots=True)
class CaseArm:
    place: Place
    patterns: tuple[Phrase, ...]
    body: "Statement"
    falls_through: bool


@dataclass(eq=False, slots=True)
class Case:
    place: Place
    word: Phrase
    arms: tuple[CaseArm, ...]


@dataclass(eq=False, slots=True)
class Function:
    place: Place
    name: str
    body: "Statement"


@dataclass(eq=False, slots=True)
class Calculate:
    """`(( expression ))`"""

    place: Place
    expression: Phrase


@dataclass(eq=False, slots=True)
class Conditional:
    """`[[ words ]]`"""

    place: Place
    words: tuple[Phrase, ...]


@dataclass(eq=False, slots=True)
class Unparsed:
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


@dataclass(frozen=True)
class Script:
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
            _FIELDS[type(node)] = tuple(f.name for f in reversed(fields(node)) if f.type not in (str, bool, Place))
        for name in _FIELDS[type(node)]:
            value = getattr(node, name)
            if isinstance(value, tuple):
                pending.extend(reversed(value))
            elif value is not None:
                pending.append(value)
