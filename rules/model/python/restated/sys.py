import builtins
from typing import Any

_files: Any = builtins
stdin, stdout, stderr = _files._File("<stdin>"), _files._File("<stdout>"), _files._File("<stderr>")
executable = "python"
maxsize = 2**63 - 1


def exit(code: Any = None) -> None:
    raise SystemExit(code)
