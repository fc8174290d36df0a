"""Bounds how far evaluation goes into the library under test."""

import ast

from msgspec.structs import replace

from rules.legacy.python.data import UnknownError
from rules.legacy.python.module import Module
from rules.legacy.python.values import Frame, Known
from rules.repo.project import Project


def in_tests(frame: Frame, library_steps: int = 0) -> Frame:
    """A frame that gives up in the library's functions: device probes are long, and end as unknown anyway."""
    left = library_steps

    def spend(module: Module, node: ast.expr) -> Known | None:
        nonlocal left
        if not module.project.derived(Project.is_harness, module.path) and module.source.function_of(node):
            left -= 1
            if left < 0:
                raise UnknownError
        return None

    return replace(frame, assume=spend)
