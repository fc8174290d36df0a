"""Reads a repository's options. A mistake costs only the entry that holds it."""

from rules.core.errors import UnreadableError
from rules.core.options import CONFIG_PATH, Options
from rules.core.text import decode
from rules.engine.report import ConfigProblem
from rules.repo.git import Repository
from rules.repo.snapshot import Snapshot


def load_options(repo: Repository, revision: str) -> tuple[Options, list[ConfigProblem]]:
    listing = repo.text("ls-tree", "--name-only", "--full-tree", "-z", revision, ".github/").split("\0")
    names = [name for name in listing if name.lower() in (CONFIG_PATH, CONFIG_PATH.replace(".yml", ".yaml"))]
    if not names:
        return Options(), []
    path = CONFIG_PATH if CONFIG_PATH in names else names[0]
    try:
        text = decode(Snapshot(repo, revision).read(path))
    except UnreadableError as error:
        return Options(), [ConfigProblem(path, 1, f"the file is {error}; the defaults apply")]
    return options_in(path, text)


def options_in(path: str, text: str) -> tuple[Options, list[ConfigProblem]]:
    from rules.engine.config_reader import read_options  # pydantic takes a tenth of a second to import

    return read_options(path, text)
