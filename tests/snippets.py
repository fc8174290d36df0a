"""Tables of small files for a rule. A line that must get a finding ends in `#!`."""

from textwrap import dedent, indent

from tests.repos import review

IMPORTS = """\
import argparse, functools, os, subprocess, time, timeit
import numpy as np, cupy as cp, jax, jax.numpy as jnp
import pytest, torch, triton
import torch.distributed as dist
"""


def module(code):
    return IMPORTS + dedent(code).strip("\n") + "\n"


def in_test(code):
    return "def test_it(x, y, fn):\n" + indent(dedent(code).strip("\n"), "    ") + "\n"


def judged(rule, files, base=None, options=None):
    """The findings, once it is asserted that they lie on the marked lines and nowhere else."""
    marked = [
        (path, number)
        for path, text in files.items()
        for number, line in enumerate(text.split("\n"), 1)
        if line.endswith("#!")
    ]
    findings = review(files, base, rule, options).findings
    assert sorted((finding.place.path, finding.place.line) for finding in findings) == sorted(marked)
    return findings


def suggested(rule, code, path="tests/test_it.py"):
    (finding,) = judged(rule, {path: module(code)})
    return finding.suggestion and dedent(finding.suggestion.text.replace("  #!", "")).strip()
