"""Notes the factors of a timed play."""

import re
from typing import TYPE_CHECKING

from rules.core.regex import regex
from rules.model.world.figures import Factor
from rules.model.world.texts import Text
from rules.syntax.shell import tree as sh

if TYPE_CHECKING:
    from rules.model.shell.interpreter import Shell

_FACTOR = regex(r"([*/])[ (${]{0,6}([A-Za-z_]\w*)|([A-Za-z_]\w*)(?=[-+ \d:?)}]{0,20}[*/])")


def note_factors(shell: "Shell", expression: sh.Phrase) -> None:
    text = expression.text[:400]
    for operator, after, before in _FACTOR.findall(text):
        variable = shell.variable(name := after or before)
        default = re.search(rf"\{{{name}:?-(\d+)\}}", text)
        value = variable.text if variable else Text(default[1] if default else "", (expression.place,))
        if value.number and value.number > 0:
            shell.play.seen.append(Factor(expression.place, value.number, value.origins[:3], operator == "/"))
