"""Composes programs at random. What they take from `device` is unknown to the model, and they `show` their values.

No operation on an unknown value can raise, since the model takes it that none does.
"""
# ruff: noqa: E501

import random
import re
from textwrap import indent

PRELUDE = """\
import collections, contextlib, copy, dataclasses, enum, functools, itertools, json, os, re, subprocess, sys, typing
import device
from witness import show
class Broken(Exception): pass
class Lost(Broken): pass
class Mode(enum.Enum):
    FAST = 1
    SLOW = 2
class Pair(typing.NamedTuple):
    left: int
    right: int = 7
@dataclasses.dataclass
class Box:
    size: int = 0
    items: list = dataclasses.field(default_factory=list)
    @property
    def double(self): return self.size * 2
    def grow(self, by):
        self.size += by
        return self.size
class Crate(Box):
    def grow(self, by): return super().grow(by + 1)
class Guard:
    def __init__(self, swallows, log): self.swallows, self.log = swallows, log
    def __enter__(self): return 5
    def __exit__(self, kind, error, trace):
        self.log.append(0 if kind is None else 1)
        return self.swallows and kind is not None and issubclass(kind, Broken)
def twice(function):
    @functools.wraps(function)
    def again(*args):
        function(*args)
        return function(*args)
    return again
def counter(count):
    def step():
        nonlocal count
        count += 1
        return count
    return step
"""
VARIABLES = """\
i, j, s, b, m, opt = 1, device.number(0), "ab", device.flag(0), Mode.FAST, None
xs, ys, d, seen, box, tick = [1, 2], [], {"a": 1}, set(), Box(), counter(0)
groups, job, rest = collections.defaultdict(list), device.Job(), iter([3, 1, 2])
"""
_NAMES = "i, j, s, b, m, opt, xs, ys, d, seen, box, tick, groups, job, rest"

# Each kind has its simple forms, then those that hold other expressions. `<kind>` stands for one, and `|` parts them.
_LEAVES = {
    "n": "0 | 1 | 2 | 3",
    "key": "'a' | 'b' | 'c'",
    "int": "i | i | j | <n> | <n> | -1 | device.number(<n>) | box.size | box.double | m.value | len(xs) | len(d)",
    "bool": "b | device.flag(<n>) | device.flag(<n>) | True | False | opt is None | m is Mode.FAST",
    "str": "s | s | <key> | '' | 'a b' | device.word(<n>) | m.name",
    "list": "xs | xs | ys | [] | [<n>, <n>] | device.numbers(<n>) | box.items",
    "dict": "d | d | {} | {'a': 2, 'b': 0}",
    "items": "range(<n>) | (1, 2) | device.numbers(<n>) | xs[:3] | ys[:3] | range(device.number(<n>))",
    "error": "Broken | Lost | ValueError",
}
_FORMS = {
    "int": """<int> + <int> | <int> - <int> | <int> * <n> | <int> // 2 | <int> % 3 | <int> if <bool> else <int> | <int> or <int>
        | <int> and <int> | len(<list>) | len(<str>) | sum(<items>) | max(<int>, <int>) | min(<items>, default=<n>) | int(<bool>)
        | (<list> or [9])[0] | (<list> or [9])[-1] | <dict>.get(<key>, <int>) | <dict>.get(<str>, 4) | abs(<int>) | tick()
        | box.grow(<n>) | (xs.index(2) if 2 in xs else -1) | <str>.find('b') | <int> & 1 | -<int> | max(<items>, default=0) | len({*<items>})
        | len(<str>.splitlines()) | sum(<dict>.values()) | (box if <bool> else Crate()).grow(1) | {0: tick, 1: int}[<int> % 2]() | Pair(<int>).left | Pair(<int>, <int>)[1] | next(iter(<items>), 8) | <list>.count(<int>) | len(seen)
        | next((x for x in <items> if x > <n>), -1) | functools.partial(max, <int>)(<int>) | (lambda x=<int>: x + i)()
        | sum(1 for x in <items> if <bool>) | <str>.count('a') | opt or 0 | (len(<list>) if opt is None else opt) | <call>
        | <call> | len(groups[<key>]) | functools.reduce(lambda a, x: a + x, <items>, 0) | d.setdefault(<key>, <int>)
        | d.pop(<key>, 0) | (xs.pop() if xs else 0) | collections.Counter(<items>)[1] | dataclasses.replace(box, size=<int>).double""",
    "bool": """<int> < <int> | <int> >= <int> | <int> == <int> | <int> != <n> | 0 < <int> <= 2 | not <bool> | <bool> and <bool>
        | <bool> or <bool> | bool(<int>) | bool(<list>) | not <str> | <int> in <list> | <str> in <dict> | <key> not in <dict>
        | <str> == <str> | <key> in <str> | <str>.startswith(<key>) | <str>.endswith(<key>) | any(x > <n> for x in <items>)
        | all(<items>) | <list> == <list> | <dict> == <dict> | <int> in seen | isinstance(box, Crate) | isinstance(opt, int)
        | bool(re.search('^a+', <str>)) | <bool> is True | <bool> == <bool> | hasattr(box, 'extra') | (<int>, 1) < (<int>, 2)
        | seen <= {0, 1} | d.keys() == {'a'} | d.keys() == <dict>.keys() | d.items() <= <dict>.items() | bool(job.done) | bool(job.done)
        | seen == {<int>} | Pair(<int>) == (1, 7) | <str> < <str> | <list> != [] | seen.isdisjoint(<list>) | any(<list>) | box == Box(<int>) | <str> in ('a', 'ab')""",
    "str": """<str> + <key> | <key> + <str> | f'{<int>}-{s}' | f'a{<bool>}' | str(<int>) | <str>.upper() | <str> * 2 | <str>.lstrip('a') | <str>.removesuffix('b') | <str>.replace('a b', '') | repr(<str>)
        | os.path.join('x', <str>) | re.sub('a', 'z', <str>) | ','.join([<str>, *map(str, <items>), <key>]) | <str>.split(' ', 1)[-1] | <str>.strip() | <str>[:2]
        | <str>[1:] | <str> if <bool> else <str> | <str> or <key> | '-'.join(str(x) for x in <items>) | '%s=%d' % (<key>, <int>)
        | '{}:{x}'.format(<int>, x=<key>) | <str>.replace('a', 'c') | (<str>.split() or ['z'])[0] | <str>.partition(' ')[0]
        | json.dumps(<list>[:3]) | os.path.basename('x/' + <str>) | ' '.join(sorted(<dict>)) | <str>.removeprefix('a')""",
    "list": """[<int>, <int>] | <list> + [<int>] | [*<items>, <int>] | list(<items>) | sorted(<items>) | <list>[1:] | <list>[:2]
        | <list>[::-1] | <list> if <bool> else <list> | <list> or <list> | [x + <int> for x in <items>] | [<int>] * <n>
        | [x for x in <items> if <bool>] | [x * y for x in <items> for y in (1, 2) if x != y] | list(<dict>.values())
        | copy.deepcopy(<list>) | copy.copy(xs if <bool> else ys) | list(itertools.accumulate(<items>)) | [*xs[1:], *xs[:1]] | sorted(seen) | list(rest) | sorted(<items>, key=lambda x: -x) | sorted(seen & {*<items>}) | [len(k) for k in d]
        | [y for x in groups.values() for y in x] | groups[<key>] | [len(x) for x in <str>.split()] | [len(x) for x in <str>.split('a')]""",
    "dict": """{<key>: <int>} | {**<dict>, <key>: <int>} | dict(<dict>, c=<int>) | <dict> if <bool> else <dict> | {<str>: 1}
        | {k: v + 1 for k, v in <dict>.items() if v != <n>} | dict(zip('abc', <items>)) | dict.fromkeys('ab', <int>) | <dict>.copy()""",
    "items": """<list>[:3] | <list>[:3] | reversed(<list>[:3]) | (x + 1 for x in <items>) | map(abs, <items>) | filter(None, <items>)
        | (a + x for a, x in enumerate(<items>)) | (a * x for a, x in zip(<items>, <items>)) | itertools.chain(<items>, [4])
        | itertools.islice(<items>, 2) | (a - x for a, x in itertools.product(<items>, (0, 1))) | <stream> | <stream>""",
}
_SIMPLE = """i = <int> | j = <int> | i += <int> | i, j = j, <int> | s = <str> | s += <key> | b = <bool> | xs = <list> | ys = <list>
    | d = <dict> | m = Mode.SLOW if <bool> else Mode(1) | opt = <int> | opt = None | xs.append(<int>) | ys.append(<int>)
    | xs += [<int>] | ys.extend(list(<items>)) | xs.insert(0, <int>) | xs.clear() | xs.sort() | ys.reverse() | xs[:1] = [<int>]
    | d[<key>] = <int> | d[<str>] = <int> | d.update(b=<int>) | d[<key>] = d.get('a', 0) + 1 | seen.add(<int>) | seen.discard(<n>)
    | box.size = <int> | box.items.append(<int>) | box = Crate(<int>, <list>) | box = Box(<int>) | box.extra = 1
    | job.step() | device.maybe(lambda: xs.append(4)) | device.maybe(tick) | seen |= {<int>} | seen -= {<n>} | d |= <dict> | ys *= 2 if len(ys) < 3 else 1 | del xs[:1] | xs, ys = ys, xs
    | (xs.remove(1) if 1 in xs else 0) | setattr(box, 'size', <int>) | box = copy.copy(box) | d.clear() | xs[:] = <list>
    | j = next(rest, 0) | rest = iter(list(<items>)) | rest = <stream> | device.change(<list>) | groups[<key>].append(<int>) | i, *ys = [<int>, *<items>] | <call> | (<list>).append(<int>)"""
_COMPOUND = [
    *["if <bool>:\n<block>"] * 3,
    *["if <bool>:\n<block>\nelse:\n<block>"] * 2,
    "if <int>:\n<block>\nelif <list>:\n<block>",
    "if (j := <int>) > 1:\n<block>",
    *["for i in <items>:\n<loop>"] * 2,
    "for j in <items>:\n<loop>\nelse:\n<block>",
    "for j in rest:\n<loop>",
    "for s, j in list(<dict>.items())[:3]:\n<loop>",
    "<fresh> = 0\nwhile <fresh> < 3 and <bool>:\n    <fresh> += 1\n<loop>",
    "<fresh> = device.number(<n>)\nwhile <fresh>:\n    <fresh> -= 1\n<loop>\nelse:\n<block>",
    "<fresh> = 0\nwhile True:\n    <fresh> += 1\n    if <fresh> > device.number(<n>): break\n<loop>",
    "try:\n<risky>\nexcept <error>:\n<block>",
    "try:\n<risky>\nexcept Broken as error:\n    ys = list(error.args)\n<block>",
    "try:\n<risky>\nexcept Lost:\n<block>\nexcept Exception:\n<block>\nelse:\n<block>",
    "try:\n    i = int(<key> if <bool> else '1') + {'a': 1}[<key>]\nexcept (ValueError, KeyError):\n<block>",
    "with contextlib.ExitStack() as stack:\n    stack.enter_context(Guard(<bool>, ys))\n    stack.callback(xs.append, <int>)\n<risky>",
    "try:\n<risky>\nfinally:\n<block>",
    "try:\n<risky>\nexcept (Broken, AssertionError):\n<block>\n    if <bool>: raise\nfinally:\n<block>",
    "try:\n    assert <bool>\n<block>\nexcept AssertionError:\n<block>",
    "with contextlib.suppress(<error>):\n<risky>",
    "with Guard(<bool>, ys) as j:\n<risky>",
    "with <manager> as j:\n<risky>",
    "match <int>:\n  case 0:\n<block>\n  case 1 | 2 if <bool>:\n<block>\n  case j:\n<block>",
    "match <list>:\n  case []:\n<block>\n  case [i]:\n<block>\n  case [1, *ys]:\n<block>",
    "match box:\n  case Crate(size=j):\n<block>\n  case Box(0):\n<block>",
]
_SHOWN = "i | j | s | b | opt | xs | ys | d | box.size | box.items | <int> | <bool> | <str> | <list> | <dict>"

FAULTS = {
    "call": ["j = device.count()", "j = len([device.count()])", "j = max(device.count() for _ in 'a')"],
    "import": ["import extension", "from extension import VERSION as j", "__import__('extension')"],
    "program": [
        "j = subprocess.run(['gpu-info']).returncode",
        "subprocess.run(['gpu-info'], check=True)",
        "s = subprocess.check_output('gpu-info | cat', shell=True, text=True)",
        "j = len(subprocess.run(['gpu-info'], capture_output=True, text=True).stdout.splitlines())",
        "j = int(subprocess.check_output(['gpu-info']).strip() or 0)",
        "j = subprocess.Popen(['gpu-info']).wait()",
        "j = os.system('gpu-info 2>/dev/null')",
    ],
}
"""The statements that each kind of fault strikes."""
_AROUND_FAULT = [
    "try:\n    <fault>\n<block>\nexcept Exception:\n<block>",
    "try:\n    <fault>\nexcept (OSError, ImportError):\n<block>\nelse:\n<block>",
    "try:\n    <fault>\nexcept (RuntimeError, subprocess.SubprocessError):\n<block>\nfinally:\n<block>",
    "with contextlib.suppress(RuntimeError, ImportError, FileNotFoundError):\n    <fault>\n<block>",
    "with Guard(True, ys):\n    <fault>",
]


def _options(text):
    return re.split(r"\s+\| ", text)


class Composer:
    def __init__(self, seed, leaving="sys.exit(<int> % 3)"):
        self._random = random.Random(seed)
        self._leaving = leaving
        self._count = 0
        self._made = {"call": ["tick()"], "stream": ["iter((2, 0))"], "manager": ["contextlib.nullcontext(3)"]}

    def expression(self, kind, depth=2):
        if kind in self._made:
            return self.filled(self._random.choice(self._made[kind]), depth - 1)
        is_simple = kind not in _FORMS or depth <= 0 or self._random.random() < 0.4
        text = self.filled(self._random.choice(_options((_LEAVES if is_simple else _FORMS)[kind])), depth - 1)
        return text if is_simple else f"({text})"

    def filled(self, template, depth=2):
        # An f-string's field cannot hold its own kind of quote.
        depth = 0 if template.startswith("f'") else depth
        return re.sub(r"<(\w+)>", lambda hole: self.expression(hole[1], depth), template)

    def _number(self):
        self._count += 1
        return self._count

    def shown(self, what=None):
        return f"show({self._number()}, {what or self.filled(self._random.choice(_options(_SHOWN)))})"

    def statement(self, depth, exits):
        """`exits` are the statements that may leave early from here."""
        draw = self._random.random()
        if depth and draw < 0.4:
            return self.compound(self._random.choice(_COMPOUND), depth, exits)
        if exits and draw > 0.88:
            return self.filled(f"if <bool>: {self._random.choice(exits)}").replace("show(", f"show({self._number()}, ")
        return self.shown() if draw > 0.7 else self.filled(self._random.choice(_options(_SIMPLE)))

    def compound(self, template, depth, exits):
        added = {"<block>": (), "<loop>": ("break", "continue"), "<risky>": ("raise <error>(<int>)",) * 3}
        lines = template.replace("<fresh>", f"round{self._number()}").split("\n")
        return "\n".join(
            indent(self.block(depth - 1, (*exits, *added[line])), "    ") if line in added else self.filled(line)
            for line in lines
        )

    def block(self, depth, exits, most=3):
        return "\n".join(self.statement(depth, exits) for _ in range(self._random.randint(1, most)))

    def definition(self):
        """A function, a generator or a context manager, which later code may use."""
        name, kind = f"helper{self._number()}", self._random.choice(["call", "call", "stream", "manager"])
        start = self._random.choice([f"global {_NAMES}\n", f"global {_NAMES}\n", VARIABLES]) + "i = given\n"
        if kind == "call":
            decorator = self._random.choice(["", "", "@twice\n", "@functools.cache\n"])
            body = f"{self.block(2, ('return <int>', 'return <int>', 'raise <error>()'))}\nreturn <int>"
        elif kind == "stream":
            decorator, body = "", self.block(2, ("yield <int>", "yield <int>", "yield from <items>", "return"))
            body, start = f"{body}\nyield <int>", VARIABLES + "i = given\n"
        else:
            decorator, ending = "@contextlib.contextmanager\n", self._random.choice(["finally", "except Broken"])
            body = self.compound(f"try:\n    yield <int>\n{ending}:\n<block>", 1, ())
        text = f"{decorator}def {name}(given):\n{indent(start + self.filled(body), '    ')}"
        self._made[kind].append(f"{name}(<int>)")
        return text

    def definitions(self):
        return "\n".join(self.definition() for _ in range(self._random.randint(0, 3)))

    def body(self, most=6):
        return self.block(2, (self._leaving,), most)

    def faulty(self, kind):
        template = self._random.choice(_AROUND_FAULT).replace("<fault>", self._random.choice(FAULTS[kind]))
        return self.compound(template, 2, (self._leaving,))

    def test(self):
        marks = [
            "",
            "",
            "@pytest.mark.skipif(<int> > 1, reason='why')\n",
            "@pytest.mark.parametrize('given', [<n>, 4])\n",
            "@pytest.mark.parametrize('given', [0, 1, 2, pytest.param(3, marks=pytest.mark.skipif(b, reason='why'))])\n",
            "@pytest.mark.parametrize('given', range(5))\n",
        ]
        body = self.block(2, (self._leaving, "return", "pytest.skip('why')"), 4)
        head = f"{self.filled(self._random.choice(marks))}def test_{self._number()}(given):\n"
        return head + indent(f"{VARIABLES}i = given\n{body}", "    ")

    def fixture(self):
        options = self._random.choice(["", "", "params=[1, 2]", "scope='module'"])
        body = self.block(1, (self._leaving, "pytest.skip('why')"))
        ending = self.filled(self._random.choice(["return <int>", "yield <int>"]))
        return f"@pytest.fixture({options})\ndef given():\n" + indent(f"{VARIABLES}{body}\n{ending}", "    ")


def script(seed, fault=None):
    """`fault` is one of `FAULTS`, which every run meets once."""
    composer = Composer(seed)
    parts = [VARIABLES, composer.definitions(), composer.faulty(fault) if fault else "", composer.body()]
    last = [composer.shown(name) for name in ("i", "j", "s", "b", "opt", "xs", "ys", "d", "box.size", "box.items")]
    return PRELUDE + "\n".join([*parts, *last]) + "\n"


def suite(seed):
    composer = Composer(seed, leaving="pytest.fail('why')")
    parts = [composer.fixture(), *(composer.test() for _ in range(3))]
    return f"import pytest\n{PRELUDE}{VARIABLES}" + "\n".join(parts) + "\n"
