"""Threads and dismissals that an older build stored, under this one.

The older server reviews each story's first push, and every second thread is dismissed. This build then takes over its
data folder, and reviews a push that changes nothing of consequence. It exits 1 if a thread is doubled or is resolved.
"""

import argparse
import sys
import tomllib
from collections import Counter
from pathlib import Path
from typing import Any

from bot.review.markers import Record, marker_in
from tests.fake_github import FakeGitHub
from tests.server import SKIPJACK, RunningServer


def files_after(files: dict[str, str], push: dict[str, Any]) -> dict[str, str]:
    moved = {push.get("move", {}).get(path, path): text for path, text in files.items()}
    found = {path: text for path, text in moved.items() if path not in push.get("remove", [])} | push.get("write", {})
    for edit in push.get("edit", []):
        found[edit["path"]] = found[edit["path"]].replace(edit["old"], edit["new"])
    return found


def records_by_thread(pull: Any) -> list[Record]:
    markers = (marker_in(thread.root.body) for thread in pull.threads)
    return [marker.records[0] for marker in markers if marker and marker.records]


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("old", help="the older build's skipjack program")
    parser.add_argument("stories", nargs="+", type=Path)
    arguments = parser.parse_args()
    with FakeGitHub() as hub, RunningServer(hub, command=(arguments.old,)) as server:
        pulls = {}
        for number, story in enumerate(arguments.stories):
            first, second = tomllib.loads(story.read_text())["commit"][:2]
            base = files_after({}, first)
            head = dict.fromkeys(base) | files_after(base, second)
            pulls[story.stem] = hub.create_repo(f"team/story-{number}", base).open_pull(head)
            server.settle()
        for thread in [thread for pull in pulls.values() for thread in pull.threads][::2]:
            pull = next(pull for pull in pulls.values() if thread in pull.threads)
            pull.reply(thread, "@skipjack dismiss", by="maintainer")
        server.settle()
        before = {name: records_by_thread(pull) for name, pull in pulls.items()}
        server.stop()
        server.command = SKIPJACK
        server.start()
        server.wait_until_ready()
        counts: Counter[str] = Counter()
        for name, pull in pulls.items():
            pull.push({"NOTES.md": "Nothing of consequence.\n"})
            server.settle()
            after = records_by_thread(pull)
            fates = [f"{old.state.value}, now {new.state.value}" for old, new in zip(before[name], after, strict=False)]
            known = {(old.rule, old.path, old.line) for old in before[name]}
            fates += ["doubled" if (new.rule, new.path, new.line) in known else "new" for new in after[len(fates) :]]
            counts.update(fates)
            print(name, [f"{new.rule} {new.path}:{new.line} {fate}" for new, fate in zip(after, fates, strict=True)])
    print(dict(counts))
    return int(any(fate == "doubled" or fate.endswith("now resolved") for fate in counts))


if __name__ == "__main__":
    sys.exit(main())
