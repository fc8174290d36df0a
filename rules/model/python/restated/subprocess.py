import io
import sys
from typing import Any

from rules.model.python.restated.natives import (
    _cap,
    _has_struck,
    _is_known,
    _overlap,
    _poll,
    _spawn,
    _stop,
    _time_matters,
    _unknown,
)

PIPE, STDOUT, DEVNULL = -1, -2, -3
_running: list[Any] = []


class SubprocessError(Exception):
    pass


class CalledProcessError(SubprocessError):
    def __init__(self, returncode: int, cmd: Any, output: Any = None, stderr: Any = None) -> None:
        self.returncode, self.cmd, self.output, self.stdout, self.stderr = returncode, cmd, output, output, stderr


class TimeoutExpired(SubprocessError):
    def __init__(self, cmd: Any, timeout: Any, output: Any = None, stderr: Any = None) -> None:
        self.cmd, self.timeout, self.output, self.stdout, self.stderr = cmd, timeout, output, output, stderr


class CompletedProcess:
    def __init__(self, args: Any, returncode: int, stdout: Any = None, stderr: Any = None) -> None:
        self.args, self.returncode, self.stdout, self.stderr = args, returncode, stdout, stderr

    def check_returncode(self) -> None:
        if self.returncode:
            raise CalledProcessError(self.returncode, self.args, self.stdout, self.stderr)


class Popen:
    _is_stopped = False
    _never_swallows_ = True

    def __init__(self, args: Any, *, stdin: Any = None, stdout: Any = None, stderr: Any = None, **options: Any) -> None:
        fed = options.get("input")
        if stdin not in (None, PIPE, DEVNULL):
            fed = stdin.read()
        shell, env, cwd = options.get("shell"), options.get("env"), options.get("cwd")
        self._status, out, err, is_missing, self._node = _spawn(args, shell, env, cwd, fed)
        if is_missing:
            raise FileNotFoundError(2, "No such file or directory")
        if _running:
            _overlap(_running[0]._node)
        if _time_matters():
            _running.append(self)
        self.args = args
        self.returncode: Any = None
        self._is_text = bool(
            options.get("text") or options.get("universal_newlines") or options.get("encoding") or options.get("errors")
        )
        self.stdout = self._routed(out + err if stderr == STDOUT else out, stdout, sys.stdout)
        self.stderr = self._routed(err, DEVNULL if stderr == STDOUT else stderr, sys.stderr)

    def _routed(self, text: Any, target: Any, inherited: Any) -> Any:
        if target == PIPE:
            return io.StringIO(text) if self._is_text else io.BytesIO(text.encode())
        if target != DEVNULL:
            file = inherited if target is None else target
            file.write(text.encode() if getattr(file, "_is_binary", False) else text)
        return None

    def __enter__(self) -> "Popen":
        return self

    def __exit__(self, *error: Any) -> None:
        self.wait()

    def wait(self, timeout: Any = None) -> Any:
        _running[:] = [other for other in _running if other is not self]
        if self.returncode is None and not self._is_stopped and _cap(self._node, timeout):
            raise TimeoutExpired(self.args, timeout)
        self.returncode = self._status
        return self.returncode

    @property
    def pid(self) -> Any:
        _stop(self._node)  # whoever has it can kill it
        return _unknown("the process's id is not known")

    def poll(self) -> Any:
        _poll(self._node)
        if self.returncode is None and (_has_struck(self._status) or _unknown("whether it has ended is not known")):
            self.returncode = self._status
        return self.returncode

    def communicate(self, input: Any = None, timeout: Any = None) -> Any:
        self.wait(timeout)
        return self.stdout and self.stdout.read(), self.stderr and self.stderr.read()

    def kill(self) -> None:
        _stop(self._node)
        self._is_stopped = True
        _running[:] = [other for other in _running if other is not self]

    terminate = kill


def run(args: Any, *, capture_output: bool = False, timeout: Any = None, check: bool = False, **options: Any) -> Any:
    if capture_output:
        options["stdout"] = options["stderr"] = PIPE
    process = Popen(args, **options)
    out, err = process.communicate(None, timeout)
    done = CompletedProcess(args, process.returncode, out, err)
    if check:
        done.check_returncode()
    return done


def call(args: Any, **options: Any) -> Any:
    return run(args, **options).returncode


def check_call(args: Any, **options: Any) -> Any:
    return run(args, check=True, **options).returncode


def check_output(args: Any, **options: Any) -> Any:
    return run(args, check=True, stdout=PIPE, **options).stdout


def getstatusoutput(cmd: Any) -> Any:
    done = run(cmd, shell=True, text=True, stdout=PIPE, stderr=STDOUT)
    return done.returncode, done.stdout.removesuffix("\n")


def getoutput(cmd: Any) -> Any:
    return getstatusoutput(cmd)[1]


def list2cmdline(words: Any) -> str:
    return " ".join([f'"{word}"' if _is_known(word) and (not word or " " in word) else word for word in words])
