"""Applies every suggestion of `scan` to a checkout of each repository, and then checks that nothing is left to do."""

import argparse
import ast
import json
import subprocess
import sys
import tempfile
from pathlib import Path

from benchmarks.clones import add_clones, clone_of
from tests.repos import git

SKIPJACK = Path(sys.executable).with_name("skipjack")
TEXT_FILES = ("*.py", "*.sh", "*.yml", "*.yaml", "*.toml", "*.ini", "*.cfg", "*.txt", "*.md", "*.cmake", "Makefile")


def fix(folder: Path) -> tuple[int, int]:
    """How many fixes were applied, and how many findings are left."""
    done = subprocess.run(
        [SKIPJACK, "scan", "--repo", folder, "--fix", "--format", "json"], capture_output=True, text=True
    )
    report = json.loads(done.stdout or "{}")
    if not report or report["errors"]:
        raise SystemExit(f"the scan failed: {report.get('errors') or done.stderr}")
    return done.stderr.count("fixed "), len(report["findings"])


def trial(clone: Path, folder: Path) -> str:
    git(folder, "clone", "-q", "--shared", "--no-checkout", str(clone.resolve()), ".")
    git(folder, "sparse-checkout", "set", "--no-cone", *TEXT_FILES)
    git(folder, "checkout", "-q")
    applied, left = fix(folder)
    changed, patch = git(folder, "diff", "--name-only").splitlines(), git(folder, "diff")
    for path in changed:
        if path.endswith(".py"):
            ast.parse((folder / path).read_bytes())
        elif path.endswith(".sh"):
            subprocess.run(["bash", "-n", folder / path], check=True)
    if applied and (fix(folder) != (0, left) or git(folder, "diff") != patch):
        raise SystemExit(f"a second --fix changed {clone}")
    return f"{applied} fixes in {len(changed)} files, {left} findings left"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    add_clones(parser)
    parser.add_argument("repositories", nargs="+", metavar="OWNER/NAME")
    arguments = parser.parse_args()
    for name in arguments.repositories:
        with tempfile.TemporaryDirectory() as folder:
            print(f"{name}: {trial(clone_of(arguments.clones, name), Path(folder))}", flush=True)


if __name__ == "__main__":
    main()
