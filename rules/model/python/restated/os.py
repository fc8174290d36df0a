import subprocess
from typing import Any

from rules.model.python.restated.natives import _exit, _glob, _inherited, _required, _unset

sep, pathsep, linesep, curdir, pardir, devnull = "/", ":", "\n", ".", "..", "/dev/null"
EX_OK = 0
error = OSError


class _Environment(dict[str, Any]):
    def __missing__(self, name: str) -> Any:
        return _required(name)

    def __contains__(self, name: object) -> Any:
        return super().__contains__(name) or _unset(name, False)

    def get(self, name: str, default: Any = None) -> Any:
        return super().get(name, _unset(name, default))

    def __ior__(self, other: Any) -> Any:  # type: ignore[misc]
        self.update(other)
        return self


environ = _Environment(_inherited())


def getenv(key: str, default: Any = None) -> Any:
    return environ.get(key, default)


def fspath(path: Any) -> Any:
    return path if isinstance(path, str) else path.__fspath__()


def listdir(path: Any = ".") -> Any:
    return _glob(path, "*")


def system(command: str) -> int:
    return subprocess.call(command, shell=True) * 256


def popen(command: str) -> Any:
    return subprocess.Popen(command, shell=True, stdout=subprocess.PIPE, text=True).stdout


def waitstatus_to_exitcode(status: int) -> int:
    return status // 256


WEXITSTATUS = waitstatus_to_exitcode


def execvpe(file: Any, arguments: Any, env: Any = None) -> None:
    _exit(subprocess.call([file, *arguments[1:]], env=env))


execv = execve = execvp = execvpe
