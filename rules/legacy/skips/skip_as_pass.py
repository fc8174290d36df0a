"""A test that returns where it should skip."""

import ast
import json
import re
from collections.abc import Iterator
from typing import cast

from rules.checks.rule import Example, Rule
from rules.core.finding import Defect, Edit, Severity
from rules.core.place import Place
from rules.core.prose import code
from rules.core.regex import regex
from rules.facts.native_files import bears_on_returns
from rules.facts.view import View
from rules.legacy.python import rewrite
from rules.legacy.python.flow import calls_by_name, sole_value
from rules.legacy.python.module import Module, dotted, last_name, load
from rules.legacy.python.scopes import How
from rules.legacy.python.skipping import fails, is_notice, is_skip
from rules.legacy.suites.collect import tests_in
from rules.legacy.suites.model import Test
from rules.syntax.python.source import FUNCTIONS, Function

_BARE_RETURN = regex(r"\breturn( +(None|True))? *(#.*)?$|is_available\(\):", re.MULTILINE)
_MISSING = regex(
    r"availab|support|capab|device_count|gpu_count|num_gpus|n_?gpus|installed|compatible|\b_?(has|have)_[a-z]|find_spec"
    r"|\bwhich\(|\b_?is_(hip|rocm|cuda|sm|hopper|blackwell|ampere|gfx|mi\d)|version\.(hip|cuda)|get_gfx"
    r"|getDeviceCount|jax\.(default_backend|(local_)?devices)|hasattr\((torch|jax|triton|tl|cupy)\b|\.major\b",
    re.IGNORECASE,
)
_DEVICE_QUERY = regex(r"capability|device_?count|device_properties|is_available", re.IGNORECASE)
_SAYS_SKIP = regex(r"\bskip|not (support|available|installed|implemented)|unsupported|\b(requires|needs)\b", re.I)
_ONLY_MAKE_A_SKIP = ("unittest.skip", "unittest.SkipTest", "pytest.mark.skip")
_RANK = regex(r"rank|is_master|is_main|process_index", re.IGNORECASE)
_CHECK = regex(r"assert|check|verify|compare|expect|allclose|raises|validate|^_*(test|run)|_tests?$", re.IGNORECASE)


def check(view: View) -> Iterator[Defect]:
    if bears_on_returns(view):
        from rules.checks.skips.native_returns import native_returns

        yield from native_returns(view)
    project = view.project
    for path in view.harness_files(".py"):
        if not _BARE_RETURN.search(project.text(path) or "") or not (module := load(project, path)):
            continue
        is_script = "__main__" in module.source.text and not re.search("pytest|unittest", module.source.text)
        for test in [] if is_script else tests_in(project, path):
            # A test that the file calls by itself would take the caller with it if it skipped.
            if test.module is module and (test.marks or not _is_used(module, test.name)):
                for function in _bodies(test):
                    yield from _early_exits(test, function)


def _is_used(module: Module, name: str) -> bool:
    return name in calls_by_name(module) or any(each.id == name for each in module.source.nodes(ast.Name))


def _bodies(test: Test) -> Iterator[Function]:
    """The test, its file's decorators around it, and the helper to which it leaves all its work."""
    module, function = test.module, test.function
    yield function
    for decorator in function.decorator_list:
        if not dotted(getattr(decorator, "func", decorator)).startswith("pytest.") and (
            maker := _own_function(module, decorator)
        ):
            inner = module.source.within(maker, *FUNCTIONS)
            yield from (cast(Function, each) for each in inner[1:][-1:])
    *rest, last = function.body
    is_only_call = isinstance(last, ast.Expr) and len(rest) == (ast.get_docstring(function) is not None)
    if is_only_call and (helper := _own_function(module, getattr(last, "value", last))) and _checks(module, helper):
        callers = (module.source.function_of(call) for call in calls_by_name(module).get(helper.name, ()))
        if all(caller and caller.name.startswith("test") and len(caller.body) <= 2 for caller in callers):
            yield helper


def _own_function(module: Module, node: ast.AST) -> Function | None:
    is_defined = f"def {last_name(node)}(" in module.source.text
    found = module.resolve(node) if is_defined else None
    return found.function if found and found.module is module else None


def _early_exits(test: Test, function: Function) -> Iterator[Defect]:
    module, source = test.module, test.module.source
    exits = [found for statement in _before_checks(module, function.body) for found in _exits(module, statement)]
    exits = [found for found in exits if not _rejects_an_example(module, function, found[0])]
    if not exits:
        yield from (*_wholly_conditional(test), *_switched_off(test)) if function is test.function else ()
        return
    branch, block = exits[0]
    place = Place(module.path, branch.lineno, block[-1].lineno)
    when = f"When {code(source.segment(branch.test))}" if isinstance(branch, ast.If) else "When the import fails"
    if isinstance(branch, ast.If) and block is branch.orelse:
        when = when.replace("When", "Unless", 1)
    fixes = [_as_skip(test, *found) for found in exits]
    yield Defect(
        place=place,
        symbol=source.symbol(function),
        subject="return",
        kind="return",
        message=f"{when}, {code(test.name)} returns before any check and is counted as passed. "
        f"Use {code(_skip_call(test))}, so that the report shows what did not run.",
        gist=f"{code(test.name)} passes without running",
        related=tuple(source.place(other[-1], "likewise") for _, other in exits[1:]),
        blame=tuple(Place(module.path, other.lineno, body[-1].lineno) for other, body in exits[1:]),
        fix=(*fixes, *(() if test.is_unittest else rewrite.needing_import(module, "pytest", branch))),
    )


def _rejects_an_example(module: Module, function: Function, branch: ast.If | ast.ExceptHandler) -> bool:
    """Under Hypothesis, a skip would end all examples and not just this one."""
    if not isinstance(branch, ast.If) or "given" not in map(last_name, function.decorator_list):
        return False
    bindings = (each for name in module.source.within(branch.test, ast.Name) for each in module.scopes.reaching(name))
    return any(binding.how is How.PARAMETER for binding in bindings)


def _switched_off(test: Test) -> Iterator[Defect]:
    """A `return` with no condition, above all of the test's checks."""
    module, body = test.module, test.function.body
    end = next((each for each in _before_checks(module, body) if isinstance(each, ast.Return)), None)
    if end is None or end.value or any(mark.name in ("skip", "xfail") for mark in test.marks):
        return
    before, after = body[: body.index(end)], body[body.index(end) :]
    if any(_checks(module, each) for each in after) and not any(is_skip(module, each) for each in before):
        yield Defect(
            place=module.source.place(end),
            symbol=module.source.symbol(test.function),
            subject="return",
            kind="return",
            message=f"{code(test.name)} always returns here, before any check, and is counted as passed. "
            f"Use {code(_skip_call(test))} with a reason, so that the report shows what did not run.",
            gist=f"{code(test.name)} passes without running",
        )


def _checks(module: Module, node: ast.AST) -> bool:
    calls = module.source.within(node, ast.Call)
    return bool(module.source.within(node, ast.Assert)) or any(_CHECK.search(last_name(call)) for call in calls)


def _before_checks(module: Module, body: list[ast.stmt]) -> Iterator[ast.stmt]:
    for statement in body[:-1]:
        inner = [part for name in ("body", "orelse") for part in getattr(statement, name, [])]
        if any(_checks(module, part) for part in inner or [statement]):
            return
        yield statement


Exit = tuple[ast.If | ast.ExceptHandler, list[ast.stmt]]


def _exits(module: Module, statement: ast.stmt) -> Iterator[Exit]:
    if isinstance(statement, ast.Try):
        for handler in statement.handlers:
            if handler.type and "ImportError" in ast.unparse(handler.type) and _only_leaves(module, handler.body):
                yield handler, handler.body
    if not isinstance(statement, ast.If) or _RANK.search(ast.unparse(statement.test)):
        return
    if module.source.segment(statement.test).removeprefix("not ").startswith("isinstance("):
        return  # the case does not apply to this parameter, on any machine
    for block in (statement.body, statement.orelse):
        if not _only_leaves(module, block):
            yield from (found for inner in block for found in _exits(module, inner))
        elif _asks_for_feature(module, statement.test) or _SAYS_SKIP.search(" ".join(map(ast.unparse, block[:-1]))):
            yield statement, block


def _is_unset_variable(module: Module, test: ast.expr) -> bool:
    """`not os.getenv("MODEL_DIR")`, or the same through a name."""
    match test:
        case ast.UnaryOp(ast.Not(), read) | ast.Compare(read, [ast.Is()], [ast.Constant(None)]):
            call = sole_value(module, read) or read
            return module.qualified(call) in ("os.getenv", "os.environ.get") and not _RANK.search(ast.unparse(call))
    return False


def _asks_for_feature(module: Module, test: ast.expr) -> bool:
    if _MISSING.search(ast.unparse(test)) or _is_unset_variable(module, test):
        return True
    for name in module.source.within(test, ast.Name):
        bindings = module.scopes.reaching(name)
        if len(bindings) == 2 and bindings[0].how is How.IMPORTED and bindings[1].how is How.ASSIGNED:
            return True  # an optional import and its stand-in
        made = bindings[0].value if len(bindings) == 1 and bindings[0].how is How.ASSIGNED else None
        if made and _DEVICE_QUERY.search(last_name(made.value if isinstance(made, ast.Subscript) else made)):
            return True
    return False


def _only_leaves(module: Module, block: list[ast.stmt]) -> bool:
    if not block or not isinstance(last := block[-1], ast.Return):
        return False
    is_plain = last.value is None or (isinstance(last.value, ast.Constant) and last.value.value in (None, True))
    return is_plain and all(_is_idle(module, each) for each in block[:-1])


def _is_idle(module: Module, statement: ast.stmt) -> bool:
    """It prints, or makes a skip that it neither raises nor applies."""
    if isinstance(statement, ast.Expr) and module.qualified(statement.value) in _ONLY_MAKE_A_SKIP:
        return True
    return is_notice(statement) and not is_skip(module, statement)


def _skip_call(test: Test) -> str:
    return "self.skipTest" if test.is_unittest else "pytest.skip"


def _as_skip(test: Test, branch: ast.If | ast.ExceptHandler, block: list[ast.stmt]) -> Edit:
    source = test.module.source
    notice = block[-2].value if len(block) > 1 and isinstance(block[-2], ast.Expr) else None
    if (
        isinstance(notice, ast.Call)
        and len(notice.args) == 1
        and not notice.keywords
        and block[-2].lineno > branch.lineno
    ):
        renamed = rewrite.replace(source, notice.func, _skip_call(test))
        rest = "".join(f"{line}\n" for line in source.lines[renamed.end_line : block[-1].lineno - 1])
        return Edit(source.path, renamed.line, block[-1].lineno, renamed.text + rest)
    reason = "a module is not installed"
    if isinstance(branch, ast.If):
        negated = isinstance(branch.test, ast.UnaryOp) and isinstance(branch.test.op, ast.Not)
        needed = getattr(branch.test, "operand", branch.test) if negated else branch.test
        reason = f"{'needs' if negated == (block is branch.body) else 'not run when'} {ast.unparse(needed)}"
    return rewrite.replace(source, block[-1], f"{_skip_call(test)}({json.dumps(reason)})")


def _wholly_conditional(test: Test) -> Iterator[Defect]:
    """A test that falls off its end, which is the same as returning."""
    module, function = test.module, test.function
    *rest, last = function.body
    rest = rest[ast.get_docstring(function) is not None :]
    if not isinstance(last, ast.If) or rest or not all(map(is_notice, last.orelse)) or not fails(module, last):
        return
    if _asks_for_feature(module, last.test) and not _RANK.search(condition := module.source.segment(last.test)):
        yield Defect(
            place=module.source.place(last),
            symbol=module.source.symbol(function),
            subject="return",
            kind="return",
            message=f"Unless {code(condition)}, {code(test.name)} checks nothing and is counted as passed. "
            f"Use {code(_skip_call(test))}, so that the report shows what did not run.",
            gist=f"{code(test.name)} passes without running",
        )


RULE = Rule(
    id="skip-as-pass",
    severity=Severity.MEDIUM,
    summary="A test returns on a missing device or feature, before any check, and is counted as passed",
    explanation="""
        A test that leaves early is reported as passed, so nobody sees that a lane lost its GPU or that a backend is
        never exercised. The rule reports a `return` before the first check, where the condition asks for a device, a
        feature or a package, or where the test prints that it is skipping. It looks into the file's decorators too,
        and into a helper that does all of a test's work. It also reports a `return` with no condition or on an unset
        environment variable, and one at the start of a GoogleTest or Catch2 case, also inside a macro. The
        suggestion makes it a real skip.
    """,
    stays_quiet="""
        - Ranks other than the first returning.
        - A `return` after some checks have run.
        - A silent `return` on a combination of parameters, which is no missing feature.
        - A `return` on an example that Hypothesis drew.
        - Catch2 before version 3 and doctest, which cannot skip; a C++ macro from a file that the change leaves alone.
        - Functions that a script calls by itself, since a skip would end the script.
    """,
    flagged=Example(
        files={
            "tests/test_copy.py": """
                import pytest
                import torch


                def test_peer_copy():
                    if torch.cuda.device_count() < 2:
                        return
                    assert torch.ones(1, device="cuda:0").to("cuda:1").item() == 1
            """
        },
        at="tests/test_copy.py:7",
    ),
    quiet=Example(
        files={
            "tests/test_copy.py": """
                import pytest
                import torch


                def test_peer_copy():
                    if torch.cuda.device_count() < 2:
                        pytest.skip("needs two GPUs")
                    assert torch.ones(1, device="cuda:0").to("cuda:1").item() == 1
            """
        }
    ),
    check=check,
    yields_to=("exit-code-only",),
)
