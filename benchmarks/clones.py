"""Where the benchmarks find public repositories, none of whose code is kept here."""

import argparse
from pathlib import Path


def add_clones(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--clones", required=True, help="where each clone is: a path with {owner} and {name} in it")


def clone_of(clones: str, repository: str) -> Path:
    owner, name = repository.split("/")
    path = Path(clones.format(owner=owner, name=name))
    if not path.is_dir():
        raise SystemExit(f"there is no clone of {repository} at {path}")
    return path
