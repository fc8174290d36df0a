"""Passes a value through Python carriers, from where it is made to the module that uses it."""

import json
import re
from dataclasses import dataclass, replace

from tests.oracle.blind.draft import Draft, Module, camel, fill
from tests.oracle.blind.python_carriers import CARRIERS, HELPER, Carrier, Kind

_TYPES = {"number": "int", "names": "list[str]", "text": "str", "object": "object"}
_STORES = ("json-file", "toml-file", "yaml-file", "csv-file", "text-file", "enum-members", "table")


@dataclass(frozen=True)
class Value:
    noun: str
    kind: Kind
    params: str = ""
    """The name of the one argument that `expr` depends on, if any."""
    expr: str = ""
    imports: frozenset[str] = frozenset()
    """What a module needs to evaluate `expr`."""


class PythonChain:
    """One value's way to `user`. Start with `define` or `store`, and end with `finish`."""

    def __init__(self, draft: Draft, user: Module, value: Value, length: int | None = None) -> None:
        self.draft, self.user, self.value = draft, user, value
        self.package = "tests/support" if user.path.startswith("tests/") else user.path.rpartition("/")[0]
        self.left = draft.random.randint(1, 4) if length is None else length
        self.crosses = self.left > 0 and draft.chance(0.4)
        self.left -= self.crosses
        self.near = draft.module(f"{self.package}/{draft.name('common')}.py") if draft.variant == "module" else user
        self.module = draft.module(f"{self.package}/{draft.name('harness')}.py") if self.crosses else self.near

    def define(self, carrier: Carrier, **values: object) -> None:
        """Writes the carrier's code around the value so far."""
        value = self.value
        known = {
            "expr": value.expr,
            "noun": value.noun,
            "Noun": camel(value.noun),
            "NOUN": value.noun.upper(),
            "flag": value.noun.replace("_", "-"),
            "type": _TYPES[value.kind],
            "argument": 'nargs="+"' if value.kind == "names" else "type=int",
            "params": value.params,
            "self_params": f"self, {value.params}" if value.params else "self",
            "more_params": value.params and f", {value.params}",
        }

        def render(text: str) -> str:
            text = fill(text.replace("§params_then ", value.params and f"{value.params}, "), **known, **values)
            return re.sub("«(.*?)»", lambda found: self.draft.name(found[1]), text)

        code, use = render(carrier.code), render(carrier.use)
        self.module.add(code, [*value.imports, *carrier.imports])
        used = set(re.findall(r"(?<![\w.\"])\w+", use))
        defined = set(re.findall(r"^(?:def |class )?(\w+)", code, re.MULTILINE))
        imports = {f"from {self.module.name} import {name}" for name in used & defined}
        imports |= {line for line in carrier.imports if line.split()[-1] in used}
        self.value = replace(value, expr=use, imports=frozenset(imports))

    def store(self, content: int | list[str], disabled: list[str] | None = None) -> None:
        """Starts from a known value. `disabled` are names that are written down but switched off."""
        options = _STORES if isinstance(content, list) else _STORES[:3]
        form = self.draft.pick(options)
        if not (self.draft.chance() and self.left):
            retired = "".join(f"    # {json.dumps(name)},\n" for name in disabled or ())
            rows = "".join(f'    "{name}",\n' for name in content) if isinstance(content, list) else ""
            self.define(Carrier("«§NOUN» = §it", "«§NOUN»"), it=f"[\n{rows}{retired}]" if rows else content)
            return
        self.left -= 1
        self.draft.carriers.append(form)
        if isinstance(content, list):
            self._store_names(form, dict.fromkeys(content, True) | dict.fromkeys(disabled or (), False))
            return
        noun = self.value.noun
        text = {
            "json-file": json.dumps({"limits": {noun: content, "warmup": 5}}, indent=2),
            "toml-file": f"[limits]\n{noun} = {content}\nwarmup = 5",
            "yaml-file": f"limits:\n  {noun}: {content}\n  warmup: 5",
        }[form]
        self._load(form, text, f'config["limits"]["{noun}"]')

    def carry(self, count: int) -> None:
        """Applies up to `count` of the carriers that are left."""
        for _ in range(min(count, self.left)):
            self.left -= 1
            fitting = [
                label
                for label, carrier in CARRIERS.items()
                if self.value.kind in carrier.kinds
                and (carrier.takes_params or not self.value.params)
                and label not in self.draft.carriers
            ]
            self.draft.carriers.append(self.draft.pick(fitting))
            self.define(CARRIERS[self.draft.carriers[-1]])

    def finish(self) -> Value:
        if self.crosses:
            self.carry(self.draft.random.randint(0, self.left))
            self.draft.carriers.append("import")
            self.module = self.near
        self.carry(self.left)
        if self.draft.variant == "helper":
            self.define(HELPER)
        return self.value

    def _store_names(self, form: str, names: dict[str, bool]) -> None:
        noun = self.value.noun
        flags = {name: json.dumps(on) for name, on in names.items()}
        enabled = f'[row["name"] for row in config["{noun}"] if row["enabled"]]'
        match form:
            case "json-file":
                rows = ",\n".join(f'    {{"name": "{name}", "enabled": {on}}}' for name, on in flags.items())
                self._load(form, f'{{\n  "{noun}": [\n{rows}\n  ]\n}}', enabled)
            case "toml-file":
                rows = "\n\n".join(f'[[{noun}]]\nname = "{name}"\nenabled = {on}' for name, on in flags.items())
                self._load(form, rows, enabled)
            case "yaml-file":
                rows = "\n".join(f"  - name: {name}\n    enabled: {on}" for name, on in flags.items())
                self._load(form, f"{noun}:\n{rows}", enabled)
            case "csv-file":
                rows = "\n".join(f"{name},{on}" for name, on in flags.items())
                self._load(form, f"name,enabled\n{rows}", '[row["name"] for row in config if row["enabled"] == "true"]')
            case "text-file":
                rows = "\n".join(name if on else f"# {name}" for name, on in names.items())
                self._load(form, f"# One name a line.\n{rows}", '[row for row in config if not row.startswith("#")]')
            case "enum-members":
                rows = "\n".join(f'{"" if on else "# "}{name.upper()} = "{name}"' for name, on in names.items())
                use = "[member.value for member in «Workload»]"
                self.define(Carrier("class «Workload»(Enum):\n    §rows", use, ("from enum import Enum",)), rows=rows)
            case _:
                rows = "\n".join(f'"{name}": {{"enabled": {on}}},' for name, on in names.items())
                use = '[name for name, spec in «CATALOG».items() if spec["enabled"]]'
                self.define(Carrier("«CATALOG» = {\n    §rows\n}", use), rows=rows)

    def _load(self, form: str, text: str, result: str) -> None:
        suffix, parse, *imports = {
            "json-file": ("json", "json.loads(path.read_text())", "import json"),
            "toml-file": ("toml", "tomllib.loads(path.read_text())", "import tomllib"),
            "yaml-file": ("yaml", "yaml.safe_load(path.read_text())", "import yaml"),
            "csv-file": ("csv", "list(csv.DictReader(path.read_text().splitlines()))", "import csv"),
            "text-file": ("txt", "path.read_text().splitlines()"),
        }[form]
        name = f"{self.value.noun}.{suffix}"
        self.draft.add(f"{self.module.path.rpartition('/')[0]}/{name}", text)
        code = """
            def «load_§noun»():
                path = Path(__file__).parent / "§name"
                config = §parse
                return §result
        """
        loader = Carrier(code, "«load_§noun»()", ("from pathlib import Path", *imports))
        self.define(loader, name=name, parse=parse, result=result)
