"""A worker whose analysis goes wrong on files with certain names. The request's description lists the files."""

import os
import signal
import sys
import time

from bot.workers.process import main
from rules.core import watch
from rules.core.errors import InputError, UnreadableError
from tests.bot.workers.witness import Witness


def analyse(request):
    read = []
    for path in request.description.split():
        try:
            watch.before_reading(path)
        except UnreadableError:
            continue
        match path.partition("-")[0]:
            case "segfault":
                os.kill(os.getpid(), signal.SIGSEGV)
            case "hog":
                bytearray(1 << 30)
            case "hang":
                time.sleep(600)
            case "slow":
                time.sleep(0.1)
            case "refuse":
                raise InputError("no common ancestor")
            case "bug":
                raise KeyError(path)
        print("this must not garble the reply")
        read.append(path)
    seen = {"pid": os.getpid(), "environment": dict(os.environ), "path": sys.path, "cwd": os.getcwd()}  # noqa: PTH109
    return Witness(rules=read, surroundings=seen)


if __name__ == "__main__":
    main(analyse)
