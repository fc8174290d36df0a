"""Programs that try to crash, hang or escape the interpreter. They are only ever given to the model."""
# ruff: noqa: E501

import ast
import copy
import random

from rules.model.python.library.constructors import TYPES
from rules.model.python.library.methods import METHODS
from rules.model.runners.pytest.libraries import LIBRARIES

IMPORTS = """\
import argparse, builtins, collections, contextlib, copy, csv, dataclasses, enum, fnmatch, functools, glob, importlib, io
import itertools, json, math, os, pathlib, re, shlex, subprocess, sys, textwrap, threading, time, tomllib, unittest
import device, pytest, yaml
"""
_DAG = "t = (1, 2)\nfor _ in range(80): t = (t, t)\n"
_FOREVER = "for _ in range(10**9):\n for _ in range(10**9):\n  for _ in range(10**9):\n   for _ in range(10**9):\n    for _ in range(10**9):\n     for _ in range(10**9):\n      "


def _nested(head, depth, inner="pass", tail=""):
    starts = "".join(f"{' ' * level}{head.format(level)}\n" for level in range(depth))
    ends = "".join(f"{' ' * level}{tail}\n" for level in reversed(range(depth))) if tail else ""
    return f"{starts}{' ' * depth}{inner}\n{ends}"


def _again(setup, statement):
    """One costly step, for as long as the steps last."""
    return f"{setup}\nwhile True:\n" + f" for _ in range(10**9): {statement}\n" * 40


CHEAP = {
    "powers": "print(9**9**9, 1 << 9**9, (-1) ** 9**99, 1 >> -1, 2.0**9999, round(5, -10**9), pow(3, 10**99, 7))",
    "long numbers": "print(int('9' * 999999), 10**1000 * 1.0, float(10**1000), chr(10**99), [1][10**99], 'a' * -10**99)",
    "long strings": "print('a' * 10**12, 'a'.center(10**12), 'a'.zfill(10**12), b'a' * 10**12, bytes(10**12))",
    "long lists": "print([0] * 10**12, list(range(10**12)), [*range(10**99)], len(range(10**99)), sum(range(10**12)))",
    "wide formats": "print(f'{1:999999999}', '%999999999d' % 1, '%.*f' % (10**9, 1.0), format(1.0, '.999999999f'), '{:{}}'.format(1, 10**9), format(1, '\\uff19' * 9), format(1, '9_9'))",
    "replacing around a hole": "s = 'a' * 900000 + device.word()\nprint(s.replace('a', 'b' * 900000), s.strip('b' * 900000), s.replace('a', 'b', 'c'), s.lower('x'), s.splitlines('x'))",
    "a pattern that backtracks": "print(re.match('(a+)+$', 'a' * 5000 + 'b'), re.match('(a{1000}){1000}', 'a'), re.match('(?=(a+)+b)', 'a' * 99), fnmatch.fnmatch('a' * 99, '*a' * 99 + 'b'))",
    "a deep glob": {"a/" * 40 + "b.txt": "", "main.py": "print(glob.glob('**/' * 4 + 'c', recursive=True), os._glob('.', '[' * 900000))"},
    "deep JSON": "print(json.loads('[' * 400000 + ']' * 400000), json.loads('9' * 99999), json.loads('\"' + '\\\\' * 99999))",
    "deep TOML": "print(tomllib.loads('a = ' + '[' * 99999), tomllib.loads('a.' * 20000 + 'a = 1'))",
    "YAML aliases": "print(yaml.safe_load('a0: &a0 [x]\\n' + ''.join(f'a{n + 1}: &a{n + 1} [*a{n}, *a{n}, *a{n}]\\n' for n in range(40))))",
    "YAML tags": "print(yaml.load('!!python/object/apply:os.getpid []'), yaml.load('a: &a [*a]'), yaml.load('a: \\ud800'), yaml.load('- =\\n- 0b_\\n- 1:1:1'))",
    "recursion": "def f(n): return f(n + 1)\nf(0)\nclass A:\n def __getattr__(self, name): return self.more\nA().x",
    "a list in itself": "a = []\na.append(a)\nprint(a == a, a in a, a, sorted([a, a]), json.dumps(a))",
    "an instance that calls itself": "class A: pass\nA.__call__ = A()\nA()()",
    "an iterator of itself": "class A:\n def __iter__(self): return self\nfor x in A(): pass\nlist(A())",
    "a truth of itself": "class A:\n def __bool__(self): return self\nif A(): pass",
    "a wrapper of itself": "def test_a(): pass\ntest_a.__wrapped__ = test_a\nc = staticmethod(test_a)\nfor _ in range(9000): c = staticmethod(c)\nc.x",
    "shared tuples, caught": _DAG.replace("(1, 2)", "(KeyError, OSError)") + "try: raise ValueError\nexcept t: pass",
    "a deep tuple": "t = ()\nfor _ in range(10):\n for _ in range(9000): t = ((((((t,),),),),),)\nprint({t: 1}, t)",
    "a long chain of ranges": "r = range(10**1000)\nprint(r[::2][::2], 1.5 in r, r == r, {r: 1}, json.dumps(r), r[-1], reversed(r), [1][::10**99], 'ab'[10**99:])",
    "real classes": "print(().__class__.__base__.__subclasses__(), object.__subclasses__(), (1).__class__.__mro__, print.__self__, len.__call__)",
    "real globals": "def f(): pass\nprint(f.__globals__['__builtins__'], f.__code__.co_consts, (x for x in ()).gi_frame, os.getenv.__globals__)",
    "format fields": "print('{0.__class__.__init__.__globals__}'.format(1), '{0.real}{a[b]}'.format(1, a={'b': 1}), '%(a)r' % {'a': len}, '{²}'.format(1))",
    "real imports": "print(__import__('antigravity'), importlib.import_module('this'), eval('1'), exec('import this'), compile('1', '', 'eval'))",
    "codecs": "print('a'.encode('idna'), b'a'.decode('bz2'), str(b'a', 'punycode'), bytes('a', 'utf-16'), 'é'.encode('ascii', 'namereplace'), 'a'.encode('utf-8-sig'))",
    "the real file system": "print(open('/etc/hostname').read(), os.listdir('/'), os.path.exists('/etc'), os.path.realpath('/proc/self'), os.path.expanduser('~root'))\nopen('/tmp/escaped', 'w').write('x')",
    "odd paths": "for p in ('\\0', '\\ud800', '', '/', '..', '\\ue000', '\\ue001', '/\\ue001/../..'):\n open(p).read(); os.chdir(p); sys.path.append(p); import other; subprocess.run([p], cwd=p); importlib.import_module('.' * 99 + p, 'a')",
    "built-in classes": "for c in (int, object, ValueError, type):\n c.x = 1; vars(c)['y'] = 1; builtins._bind(c, 'z', 1); device.change(c); object.__setattr__(c, 'w', 1)\n if device.flag(): device.change(vars(c))",
    "unknown built-ins": "if device.flag(): builtins.len = 1\nfor x in device.items(): builtins.print = builtins.enumerate = x\ndel builtins.open\nprint(len([]), open('a'))",
    "odd exits": "e = SystemExit()\ndel e.args\nraise e",
    "odd streams": "sys.stdout = sys.path = sys.argv = os.environ = None\nimport other\nsubprocess.run(['a'])",
    "unknown streams": "with open('<stdout>', 'w') as f: f.write(f)\nif device.flag(): open('<stderr>', 'w')\nprint(1, file=sys.stderr)",
    "a class's cell": "class A:\n c = locals()\n def f(self): return super().f()\nclass M(type):\n def __new__(m, n, b, d): return d['__classcell__']\nclass B(metaclass=M): pass\nprint(B, {B: 1}, B == B, [*B])",
    "many bases": "c = object\nfor n in range(300): c = type('c', (c, type('d', (), {})) * 2, {})\ntype('e', (1,) * 9999, {'__init_subclass__': 1})",
    "a script that starts itself": "for _ in range(3): subprocess.run([sys.executable, __file__])",
    "modules in a ring": {"main.py": "import a\nprint(a.x)", "a.py": "from b import *\nimport main", "b.py": "from a import *\n__all__ = [[], 1]"},
    "jumps out of place": "break\ncontinue\nreturn 1\nyield 1\nawait x\nnonlocal y\nclass A: return\ndef f(): break\nf()\n[*a, *b] = 1, 2\n*a = 1",
    "long expressions": "x = " + " or ".join(["device.flag()"] * 3000) + "\ny = " + "+".join("1" * 900) + "\nif " + "not " * 900 + "x: pass",
    "odd marks": "@pytest.mark.parametrize([1], [[]], ids=3)\n@pytest.mark.timeout(10**999)\n@pytest.mark.skipif()\ndef test_a(): pass\ntest_a.pytestmark.append(1)\npytestmark = pytest.Mark('timeout', (1,), at=1)\ndef test_b(): pass",
    "a replaced runner": "from _pytest import session as s\ns.Definition.item = lambda *a: 1\ns.Item.__getattr__ = None\ns.hooks = s.run = 2\ndef test_a(): pass",
    "a removed runner": "from _pytest import session as s\ndel s.run, s.Definition.generate\npytest.marks_of = lambda x: x\ndef test_a(): pass",
    "odd hooks": {"conftest.py": "pytest_plugins = [1, '', '.', 'conftest']\ncollect_ignore = collect_ignore_glob = [1, '[' * 9999]\ndef pytest_collection_modifyitems(items):\n items[0].name = items[0].case_marks = items[0].get_closest_marker = None\n items += items\ndef pytest_generate_tests(metafunc): metafunc.axes = [(1, 2, 3, 4, 5), None]", "main.py": "def test_a(): pass"},
    "fixtures in a ring": "@pytest.fixture\ndef a(b): yield\n@pytest.fixture(scope='session')\ndef b(a): yield\ndef test_a(a): pass",
    "a suite that runs itself": "class T(unittest.TestCase):\n def test_a(self): unittest.main()\nunittest.main()",
}  # fmt: skip
"""Each is over within a few steps, or is soon refused."""

COSTLY = {
    "endless loops": f"{_FOREVER}x = 1",
    "doubling": "s, a, n = 'a', [1], 2\nwhile True: s += s; a += a; n *= n",
    "many long strings": _again("kept = []", "kept = [kept, 'a' * 999999]"),
    "many wide strings": _again("kept = []", "kept = [kept, '\\U0001f600' * 999999]"),
    "many long lists": _again("kept, a = [], [0] * 19999", "kept = [kept, a[:], a.copy(), (*a,)]"),
    "many long tuples": _again("kept, a = [], (0,) * 19999", "kept = [kept, a[1:]]"),
    "growing tuples": "t = (1,)\nfor _ in range(99): t = (*t, *t)",
    "growing arguments": "def f(*a): return f(*a, *a)\nf(1)",
    "big tables": _again("d = dict.fromkeys(range(19999))", "d == d; d.get(device.key()); bool(d); f = {**d}"),
    "tables as arguments": _again("d = {str(n): 1 for n in range(5000)}\ndef f(**k): pass", "f(**d)"),
    "reversing": _again("a = [0] * 19999", "a.reverse(); a.insert(0, 1); del a[0]"),
    "indexing": _again("a = [0] * 19999", "a[0]; len(a)"),
    "comparing long strings": _again("s = 'a' * 999999; t = 'a' * 999998 + 'a'", "s == t; not s; {s: 1}; s[5]"),
    "searching": _again("s = 'a' * 999999; t = 'a' * 20 + 'b' + 'a' * 20", "t in s; s.rfind(t); s.rsplit(t)"),
    "splitting": _again("s = 'a ' * 400000; t = s + device.word()", "s.split(); t.split()"),
    "formatting": _again("s = '%%' * 400000", "s % ()"),
    "many fields": "print(('%(' * 400000) % (), ('%' + '1' * 900000) % 1, ('{0' + '[' * 900000 + '}').format(1))",
    "paths": _again("s = 'a/' * 400000", "os.path.normpath(s); os.path.isfile(s); shlex.quote(s)"),
    "many path parts": "os.path.join(*['a' * 999999] * 19999)",
    "long arguments": _again("a = ['a' * 999999] * 4000", "subprocess.run(a)"),
    "long output": _again("s = 'a' * 999999", "print(s, end='')"),
    "many lines": _again("s = '\\n' * 999999", "print(s)"),
    "a long document": "print(json.dumps([['a' * 999999] * 99] * 99), str([['a' * 999999] * 99] * 99))",
    "documents": _again("s = '[' + '1,' * 9999 + '1]'", "yaml.safe_load(s); tomllib.loads('a=' + s)"),
    "many patterns": _again("n = 0", "n += 1; re.match(f'(\\\\pL{{99}}){{9}}{n}', 'a')"),
    "many matches": _again("s = 'a' * 99999", "re.findall('(a)' * 500 + '|', s)"),
    "many globs": _again("n = 0", "n += 1; fnmatch.fnmatch('a', '[a' * 1900 + str(n))"),
    "big arithmetic": _again("n = 3**2500", "n * n // n; str(n); math.gcd(n, n + 1)"),
    "shared tuples": _DAG + "def test_a(): print(t)\ndef test_b(): {t: 1}\ndef test_c(): t == t\ndef test_d(): sorted([t, t])\ndef test_e(): isinstance(1, t)\ndef test_f(): copy.deepcopy(t)\nprint(t) if __name__ == '__main__' else 0",
    "shared empty tuples": _DAG.replace("(1, 2)", "()") + "sorted([t, t])",
    "forks": "def f(n): return f(n + 1) + 1 if device.flag() else f(n + 2) + 2\nprint(f(0))",
    "forks in a row": _again("a, n = [], 0", "n += 1; device.flag() and a.append(n)"),
    "many exits": "def f():\n for n in range(10**9):\n  if device.flag(): sys.exit(n)\n  print(n)\n" + "f()\n" * 40,
    "many returns": "def f():\n for n in range(9000):\n  if device.flag(): return n\n" + "f()\n" * 40,
    "nested finally": "def f(n):\n try:\n  if device.flag(): raise KeyError\n  if device.flag(): return\n finally: f(n)\nf(0)",
    "nested unknown loops": _nested("for x{} in device.items():", 90, "subprocess.run(['a'])"),
    "nested unknown whiles": _nested("while device.flag({}):", 90),
    "nested handlers": _nested("try:", 90, "assert device.flag()", "finally: assert device.flag()"),
    "nested generators": "g = iter([1, 2])\nfor _ in range(3000): g = (y for x in g for y in (x, x))\nprint(sum(g))",
    "nested managers": "@contextlib.contextmanager\ndef m():\n if device.flag(): yield\n else: yield\n" + _nested("with m():", 60),
    "many classes": _again("class A: pass", "type('B', (A,), {}); A.__subclasses__()"),
    "many names": _again("for n in range(9000): globals()[f'v{n}'] = n", "'a' in globals(); exec('')"),
    "many launches": _again("", "subprocess.Popen(['a'])"),
    "many files": _again("n = 0", "n += 1; open(str(n), 'w').write('a' * 9999); subprocess.run(['a'])"),
    "many sleeps": _again("", "time.sleep(1) if device.flag() else time.sleep(2)"),
    "scripts that start each other": "for _ in range(99): subprocess.run([sys.executable, __file__]); pytest.main([__file__])\ndef test_a(): pass",
    "scripts that never end": "for n in range(999): subprocess.run([sys.executable, '-c', 'while True:\\n for _ in range(10**9): pass'])",
    "a long chain of modules": {f"m{n}.py": f"from m{n + 1} import *\nfrom m{n + 2} import *\n" for n in range(999)} | {"main.py": "from m0 import *\nprint(x)"},
    "many cases": "".join(f"@pytest.mark.parametrize('a{n}', range(10))\n" for n in range(30)) + "def test_a(): subprocess.run(['a'])",
    "many tests": "for n in range(9000): globals()[f'test_{n}'] = lambda: 1\nclass TestA: pass\nfor n in range(999): setattr(TestA, f'Test{n}', TestA)",
    "many slow tests": "".join(f"def test_{n}():\n while True: [0 for _ in range(10**9)]\n" for n in range(200)),
}  # fmt: skip
"""Each takes all the steps that it is given."""


def files_of(program):
    files = {"main.py": program} if isinstance(program, str) else program
    return files | {"main.py": IMPORTS + files["main.py"]}


def apart(program):
    """Each argument of a `print` as a program of its own, since the first error would hide the others."""
    *setup, last = files_of(program)["main.py"].split("\n")
    call = ast.parse(last).body[0].value if last.startswith("print(") and isinstance(program, str) else None
    parts = call.args if isinstance(call, ast.Call) and len(call.args) > 1 else []
    return [{"main.py": "\n".join([*setup, f"print({ast.unparse(part)})"])} for part in parts] or [files_of(program)]


_ODD_VALUES = """None | True | 0 | -1 | 10**30 | 1.5 | math.inf | math.inf * 0 | '' | 'a' | '*' | '\\ud800' | b'a' | ... | () | (1, 'a') | []
    | [[]] | ['a', 1] | {} | {'a': []} | {1} | range(3) | slice(1) | len | int | KeyError | KeyError() | object() | os | (lambda *a: a)
    | iter([1]) | itertools.count() | (x for x in 'ab') | pathlib.Path('a') | NotImplemented | property(len) | device.thing()
    | f'a{device.word()}' | [*device.items()] | (*device.items(), 1) | {device.key(): 1} | ([] if device.flag() else 'a')
    | (None if device.flag() else 1) | [x for x in (1, 2) if device.flag()] | collections.Counter() | 'a'.upper | *device.items()"""
ODD_VALUES = [value.strip() for value in _ODD_VALUES.split("|")]


def misuse(seed):
    """Calls the model's own functions with arguments of any kind."""
    chance = random.Random(seed)
    callees = [
        *(f"importlib.import_module('{name}').{native}" for name, one in LIBRARIES.items() for native in one.natives),
        *(f"{real.__name__}.{name}" for real, methods in METHODS.items() for name in methods),
        *TYPES,
    ]
    lines = []
    for _ in range(8):
        given = chance.choices(ODD_VALUES, k=chance.randint(0, 4))
        named = chance.choice(["", "", "", "key", "default", "file", "sep", "indent", "reverse"])
        callee = chance.choice(callees)
        owner, _, method = callee.partition(".")
        if receiver := {"str": "'a b'", "list": "[1, 2]", "dict": "{'a': 1}", "set": "{1}", "tuple": "(1,)"}.get(owner):
            callee = f"{chance.choice([receiver, receiver, f'{owner}(device.thing())'])}.{method}" if method else callee
        call = f"{callee}({', '.join(given + [f'{named}={chance.choice(ODD_VALUES[:-1])}'] * bool(named))})"
        lines.append(f"try: x = {call}; print(x, [x] == [x], x and 1)\nexcept BaseException: pass\n")
    return IMPORTS + "".join(lines)


def mutant(text, seed):
    """Puts odd values, and other parts of the program, in the place of some of its parts."""
    chance, tree = random.Random(seed), ast.parse(text)
    for _ in range(chance.randint(1, 8)):
        kind = chance.choice([ast.expr, ast.expr, ast.stmt])
        slots = [
            (node, name, index, child)
            for node in ast.walk(tree)
            if not isinstance(node, ast.JoinedStr | ast.FormattedValue | ast.pattern)
            for name, held in ast.iter_fields(node)
            for index, child in (enumerate(held) if isinstance(held, list) else [(None, held)])
            if isinstance(child, kind) and isinstance(getattr(child, "ctx", ast.Load()), ast.Load)
        ]
        node, name, index, _ = chance.choice(slots)
        is_odd = kind is ast.expr and chance.random() < 0.6
        new = (
            ast.parse(chance.choice(ODD_VALUES[:-1])).body[0].value
            if is_odd
            else copy.deepcopy(chance.choice(slots)[3])
        )
        if index is None:
            setattr(node, name, new)
        else:
            getattr(node, name)[index] = new
    return IMPORTS + ast.unparse(tree)
