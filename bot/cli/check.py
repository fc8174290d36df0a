"""`skipjack check`: reviews a change."""

import argparse
import json

from rules.analysis import review
from rules.git import Repository
from rules.options import Options


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--repo", default=".")
    parser.add_argument("--base", required=True)
    parser.add_argument("--head", required=True)
    parser.add_argument("--format", choices=["json"])


def run(arguments: argparse.Namespace) -> int:
    with Repository(arguments.repo) as repo:
        head = repo.commit(arguments.head)
        report = review(repo, repo.merge_base(repo.commit(arguments.base), head), head, Options())
    print(json.dumps(report.to_json(), indent=2))
    return 1 if report.findings else 0
