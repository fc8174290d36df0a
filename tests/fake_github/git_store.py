"""The bare repository behind a fake one. Its diffs are its own, so that they can disagree with the product's."""

import itertools
import os
import re
import shutil
import subprocess
import tempfile
import time
from functools import cache
from pathlib import Path
from textwrap import dedent

GIT_ENV = {name: value for name, value in os.environ.items() if not name.startswith("GIT_")} | {
    "GIT_CONFIG_GLOBAL": os.devnull,
    "GIT_CONFIG_NOSYSTEM": "1",
    "GIT_NO_LAZY_FETCH": "1",
    "GIT_COMMITTER_NAME": "GitHub",
    "GIT_COMMITTER_EMAIL": "github@example.invalid",
}
_HUNK = re.compile(r"^@@ -(\d+)(?:,(\d+))? \+(\d+)(?:,(\d+))? @@", re.MULTILINE)
_clock = itertools.count(int(time.time()) - 10**6)  # no two commits are alike


class GitStore:
    def __init__(self, folder, default_branch, borrow=None):
        self.folder = Path(folder)
        self.folder.mkdir(parents=True)
        self.git("init", "-q", "--bare", "--template=", "-b", default_branch)
        if borrow:
            source = Path(borrow, ".git") if Path(borrow, ".git").is_dir() else Path(borrow)
            (self.folder / "objects/info/alternates").write_text(f"{source.resolve()}/objects\n")
            if (source / "shallow").exists():
                shutil.copy(source / "shallow", self.folder)
        self._known = cache(self.git)  # for questions about commit ids, whose answers never change

    def git(self, *args, stdin=b"", env=None, check=True):
        command = ["git", f"--git-dir={self.folder}", *args]
        done = subprocess.run(command, input=stdin, capture_output=True, env=GIT_ENV | (env or {}))
        if check and done.returncode:
            raise RuntimeError(f"git {' '.join(args)}: {done.stderr.decode()}")
        return os.fsdecode(done.stdout)

    def commit(self, parent, files, message, tree=None):
        """Text is dedented and loses its leading line end; bytes are written as they are; None removes the file."""
        stream = [b"commit refs/scratch", b"mark :1", b"committer dev <dev@example.invalid> %d +0000" % next(_clock)]
        stream.append(_data(message.encode()))
        stream += [f"from {parent}".encode()] if parent else []
        stream += [f'M 040000 {tree} ""'.encode()] if tree else []
        for path, content in files.items():
            name = b'"' + b"".join(b"\\%03o" % byte for byte in os.fsencode(path)) + b'"'
            if content is None:
                stream.append(b"D " + name)
            else:
                data = content if isinstance(content, bytes) else dedent(content).removeprefix("\n").encode()
                stream += [b"M 100644 inline " + name, _data(data)]
        stream += [b"", b"get-mark :1", b""]
        sha = self.git("fast-import", "--quiet", "--force", stdin=b"\n".join(stream)).strip()
        (self.folder / "refs/scratch").unlink()
        return sha

    def copy(self, sha, parent):
        """A new commit with another's files, less those whose contents a borrowed partial clone lacks."""
        listing = self.git("rev-list", "--objects", "--no-walk", "--missing=print", sha).splitlines()
        missing = {line[1:] for line in listing if line.startswith("?")}
        entries = [row.partition("\t") for row in self.git("ls-tree", "-r", "-z", sha).split("\0")]
        dropped = {path: None for entry, _, path in entries if entry[-40:] in missing}
        return self.commit(parent, dropped, self.describe(sha)[2], self.describe(sha)[0])

    def replay(self, sha, onto):
        """Cherry-picks one commit."""
        patch = os.fsencode(self.git("diff-tree", "-p", "--binary", "--full-index", "-M", f"{sha}^", sha))
        with tempfile.TemporaryDirectory() as folder:
            env = {"GIT_INDEX_FILE": f"{folder}/index"}
            self.git("read-tree", onto, env=env)
            if patch:
                self.git("apply", "--cached", "--3way", stdin=patch, env=env)
            tree = self.git("write-tree", env=env).strip()
        return self.commit(onto, {}, self.describe(sha)[2], tree)

    def merge(self, ours, theirs):
        tree = self.git("merge-tree", "--write-tree", ours, theirs).strip()
        author = {"GIT_AUTHOR_NAME": "dev", "GIT_AUTHOR_EMAIL": "dev@example.invalid"}
        return self.git("commit-tree", "-p", ours, "-p", theirs, "-m", "Merge", tree, env=author).strip()

    def set_ref(self, name, sha):
        self.git("update-ref", name, sha)

    def collect_garbage(self):
        self.git("gc", "--quiet", "--prune=now")
        self._known.cache_clear()

    def has(self, sha):
        return bool(re.fullmatch("[0-9a-f]{40}", sha)) and self._known("cat-file", "-t", sha, check=False) == "commit\n"

    def describe(self, sha):
        """A commit's tree, parents and message."""
        tree, parents, message = self._known("log", "-1", "--format=%T%n%P%n%B", sha).split("\n", 2)
        return tree, parents.split(), message.strip()

    def read(self, sha, path):
        return self.git("cat-file", "blob", f"{sha}:{path}")

    def merge_base(self, one, other):
        return self._known("merge-base", one, other, check=False).strip() or None

    def commits(self, base, head):
        return self._known("rev-list", "--reverse", "--topo-order", f"{base}..{head}").split()

    def changed_files(self, base, head):
        """The status letter and the old name of each changed file, by its new name."""
        fields = iter(self._known("diff-tree", "-r", "-z", "-M", "--name-status", base, head).split("\0")[:-1])
        changed = {}
        for status in fields:
            old = next(fields)
            changed[next(fields) if status.startswith("R") else old] = status[0], old
        return changed

    def patch(self, base, head, path, context):
        """A file's hunks as text, which is empty for a binary or merely renamed one."""
        if path not in (changed := self.changed_files(base, head)):
            return ""
        names = dict.fromkeys((changed[path][1], path))
        patch = self._known("--literal-pathspecs", "diff-tree", "-p", "-M", f"-U{context}", base, head, "--", *names)
        return patch[first.start() :].rstrip("\n") if (first := _HUNK.search(patch)) else ""

    def hunks(self, base, head, path, context):
        """The old and the new lines of each hunk of a file."""
        return [(_lines(a, b), _lines(c, d)) for a, b, c, d in _HUNK.findall(self.patch(base, head, path, context))]

    def follow_line(self, old, new, path, line):
        """Where a line of one commit stands in another, or None if it was changed, removed or renamed away."""
        changed = self.changed_files(old, new)
        if any(old_name == path and status in "DR" for status, old_name in changed.values()):
            return None
        hunks = self.hunks(old, new, path, context=0)
        if any(line in before for before, _ in hunks):
            return None
        return line + sum(len(after) - len(before) for before, after in hunks if before.stop <= line)


def _data(content):
    return b"data %d\n%s" % (len(content), content)


def _lines(start, count):
    first, length = int(start), int(count or 1)
    return range(first, first + length) if length else range(first + 1, first + 1)
