"""`skipjack map`: every test against every lane."""

import argparse
import json
import sys
from functools import partial

from msgspec import to_builtins

from bot.cli import revisions, run_evidence
from bot.cli.capped import CORES, WHOLE_TREE_SECONDS, capped_each
from bot.cli.progress import progress_bar, shared_counts
from bot.cli.reporting import CLEAN, INCOMPLETE
from rules import api

FORMAT_VERSION = 1


def add_arguments(parser: argparse.ArgumentParser) -> None:
    revisions.add_repo_and_rev(parser)
    parser.add_argument("--format", type=str.lower, choices=["text", "json", "html"], default="text")
    run_evidence.add_arguments(parser)
    parser.add_argument("paths", nargs="*", metavar="PATH", help="list only the tests in these files and folders")


def run(arguments: argparse.Namespace) -> int:
    with api.Repository(arguments.repo) as repo, api.tree_of(repo, arguments.rev) as tree:
        options, _ = revisions.options_at(repo, tree)
        found = _in_parts(repo, tree, options, arguments.paths, run_evidence.jobs_in(arguments, options.skip_patterns))
    if arguments.format == "json":
        unread = [{"path": path, "reason": reason} for path, reason in found.unread.items()]
        print(json.dumps({"version": FORMAT_VERSION, **to_builtins(found), "unread": unread}, indent=2))
    else:
        from bot.formats import lane_map

        print(lane_map.as_html(found)) if arguments.format == "html" else lane_map.print_map(found, sys.stdout)
    return INCOMPLETE if found.unread else CLEAN


def _in_parts(
    repo: api.Repository, tree: str, options: api.Options, paths: list[str], jobs: tuple[api.JobRun, ...]
) -> api.LaneMap:
    done, total = shared_counts(CORES), shared_counts(1)

    def share(part: int) -> api.LaneMap:
        def progress(files: int, in_all: int) -> None:
            done[part], total[0] = files, in_all

        return api.lane_map(repo, tree, options, paths, jobs=jobs, part=(part, CORES), progress=progress)

    shares = [partial(share, part) for part in range(CORES)]
    with progress_bar("Test files") as show:
        found = capped_each(repo, shares, _cut_short, WHOLE_TREE_SECONDS, lambda _: show(sum(done), total[0]))
    return api.LaneMap.of(found)


def _cut_short(left: api.Unread) -> api.LaneMap:
    return api.LaneMap(unread={left.path: left.reason})
