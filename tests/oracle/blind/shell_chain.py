"""Passes a value through bash constructs, from one variable to the next. A list is words in one string."""

import re

from tests.oracle.blind.draft import Draft, fill
from tests.oracle.blind.python_carriers import Kind
from tests.oracle.blind.python_chain import PythonChain, Value

_ANY = ("number", "names", "text")
# Each reads `§old` and sets `§new`. `«...»` is an identifier to be renamed.
_STATEMENTS = {
    "array": (("names",), 'read -r -a «entries» <<< "$§old"\n§new="${«entries»[*]}"'),
    "array-element": (("number", "text"), '«fields»=(gpu "$§old")\n§new="${«fields»[1]}"'),
    "associative-array": (_ANY, 'declare -A «settings»\n«settings»[§noun]="$§old"\n§new="${«settings»[§noun]}"'),
    "loop": (("names",), '«chosen»=()\nfor entry in $§old; do\n  «chosen»+=("$entry")\ndone\n§new="${«chosen»[*]}"'),
    "while-read": (("text",), '§new=""\nwhile IFS= read -r line; do\n  §new+="$line"$\'\\n\'\ndone <<< "$§old"'),
    "pipe": (("number", "text"), "§new=$(echo \"$§old\" | tr -d '\\r')"),
    "sort-pipe": (("names",), "§new=$(echo \"$§old\" | tr ' ' '\\n' | sort -u | xargs)"),
    "heredoc": (_ANY, "§new=$(cat <<EOT\n$§old\nEOT\n)"),
    "default-expansion": (("number", "names"), '§new="${CI_§NOUN:-$§old}"'),
    "arithmetic": (("number",), "«scale»=1\n§new=$((§old * «scale»))"),
    "case": (
        _ANY,
        '«mode»=ci\ncase "$«mode»" in\n  ci | nightly) §new="$§old" ;;\n'
        '  *) echo "unknown mode: $«mode»" >&2; exit 2 ;;\nesac',
    ),
    "printf-v": (_ANY, "printf -v §new '%s' \"$§old\""),
    "indirection": (_ANY, '«key»=§old\n§new="${!«key»}"'),
    "temporary-file": (_ANY, 'mkdir -p logs\necho "$§old" > logs/§noun.txt\n§new=$(cat logs/§noun.txt)'),
}
_ENCLOSURES = ("function", "function-global", "sourced-file")
_ADJECTIVES = ("raw", "base", "selected", "resolved", "effective", "final", "used")


class ShellChain:
    """Start with `define` or `store`, and end with `finish`. Then `text` sets `variable`, given `definitions`."""

    def __init__(self, draft: Draft, noun: str, kind: Kind, length: int | None = None, *, strict: bool = True) -> None:
        self.draft, self.noun, self.kind = draft, noun, kind
        self.left = draft.random.randint(1, 4) if length is None else length
        self.check = " || exit 1" if strict else ""
        self.definitions: list[str] = []
        self.text = self.variable = ""
        self._adjectives = iter(_ADJECTIVES)

    def define(self, template: str, **values: object) -> None:
        """Appends statements that set `§new`."""
        new = self.draft.name(f"{next(self._adjectives)}_{self.noun}")
        text = fill(template, old=self.variable, new=new, noun=self.noun, NOUN=self.noun.upper(), **values)
        text = re.sub("«(.*?)»", lambda found: self.draft.name(found[1]), text)
        self.text, self.variable = f"{self.text}\n{text}".strip(), new

    def store(self, content: int | list[str], disabled: list[str] | None = None) -> None:
        """Starts from a known value. `disabled` are names that are written down but switched off."""
        draft = self.draft
        form = draft.pick(["job-env", "list-file", "python-driver"])
        words = " ".join(content) if isinstance(content, list) else str(content)
        rows = "\n".join([*words.split(), *(f"# {name}" for name in disabled or ())])
        if not (draft.chance() and self.left):
            if isinstance(content, list):
                self.define('«§NOUN»=(\n  §rows\n)\n§new="${«§NOUN»[*]}"', rows=rows)
            else:
                self.define("§new=§words", words=words)
            return
        self.left -= 1
        draft.carriers.append(form)
        if form == "job-env":
            draft.job_env[f"GPU_{self.noun.upper()}"] = words
            self.define('§new="$GPU_§NOUN"')
        elif form == "python-driver":
            self._ask_python(content, disabled)
        else:
            draft.add(f"ci/{self.noun}.txt", f"# Read by the scripts in ci/.\n{rows}")
            self.define("§new=$(grep -v '^#' ci/§noun.txt | xargs)§check", check=self.check)
        if form != "job-env":
            self.text += f'\n[[ -n ${self.variable} ]] || {{ echo "no {self.noun} found" >&2; exit 1; }}'

    def finish(self) -> None:
        draft = self.draft
        for _ in range(self.left):
            fitting = [label for label, (kinds, _) in _STATEMENTS.items() if self.kind in kinds]
            label = draft.pick([label for label in [*fitting, *_ENCLOSURES * 2] if label not in draft.carriers])
            draft.carriers.append(label)
            if label in _STATEMENTS:
                self.define(_STATEMENTS[label][1])
            elif label == "function":
                name = self._enclose(f"get_{self.noun}", f'echo "${self.variable}"')
                self.define("§new=$(§name)§check", name=name, check=self.check)
            elif label == "function-global":
                self.text = self._enclose(f"load_{self.noun}")
            else:
                self._move("lib", f"init_{self.noun}")
        if draft.variant == "helper":
            self.text = self._enclose(f"prepare_{self.noun}")
        if draft.variant == "module":
            self._move("common", f"setup_{self.noun}")

    def _enclose(self, natural: str, last: str = "") -> str:
        name = self.draft.name(natural)
        body = indented(f"{self.text}\n{last}".strip())
        self.definitions.append(f"{name}() {{\n{body}\n}}")
        self.text = ""
        return name

    def _move(self, file: str, function: str) -> None:
        self.text = self._enclose(function)
        name = f"{self.draft.name(file)}.sh"
        self.draft.add(f"ci/{name}", "\n\n".join(["# shellcheck shell=bash", *self.definitions]))
        self.definitions = [f'source "$(dirname "${{BASH_SOURCE[0]}}")/{name}"']

    def _ask_python(self, content: int | list[str], disabled: list[str] | None) -> None:
        driver = self.draft.module("ci/plan/__main__.py")
        length = self.draft.random.randint(0, self.left)
        self.left -= length
        chain = PythonChain(self.draft, driver, Value(self.noun, self.kind), length)
        chain.store(content, disabled)
        value = chain.finish()
        printed = f'" ".join({value.expr})' if self.kind == "names" else value.expr
        driver.add(f'if __name__ == "__main__":\n    print({printed})', value.imports)
        self.define("§new=$(python -m ci.plan)§check", check=self.check)


def indented(text: str) -> str:
    """Indents bash by one level, but for the bodies of here-documents."""
    lines, quoted = [], False
    for line in text.split("\n"):
        lines.append(line if quoted or not line else f"  {line}")
        quoted = line != "EOT" if quoted else line.endswith("<<EOT")
    return "\n".join(lines)
