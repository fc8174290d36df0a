"""Ways in which GitHub fails."""

import enum
import math
import re
import time
from dataclasses import dataclass

from aiohttp import web

from tests.fake_github.records import RefusedError, unprocessable


class Fault(enum.Enum):
    BAD_GATEWAY = enum.auto()
    BAD_GATEWAY_AFTER_WRITE = enum.auto()
    DISCONNECT_AFTER_WRITE = enum.auto()
    UNPROCESSABLE = enum.auto()
    FORBIDDEN = enum.auto()
    NOT_FOUND = enum.auto()
    NOT_IMPLEMENTED = enum.auto()
    RATE_LIMIT = enum.auto()
    SECONDARY_RATE_LIMIT = enum.auto()
    EXPIRED_TOKEN = enum.auto()
    CUT_SHORT = enum.auto()  # for downloads, whose path is /blobs/...


@dataclass
class PlannedFault:
    method: str
    pattern: str
    fault: Fault
    times: int
    skip: int

    def strikes(self, method, path):
        if self.times <= 0 or self.method not in (method, "*") or not re.search(self.pattern, path):
            return False
        self.skip -= 1
        self.times -= self.skip < 0
        return self.skip < 0


def bad_gateway():
    return web.Response(status=502, text="<html><h1>Unicorn!</h1></html>", content_type="text/html")


def refusal(fault, wait, graphql):
    """The error answer that a fault gives in place of doing the work, if it is of that kind."""
    exhausted = {"x-ratelimit-remaining": "0", "x-ratelimit-reset": str(math.ceil(time.time() + wait))}
    if fault is Fault.RATE_LIMIT and graphql:
        errors = [{"type": "RATE_LIMITED", "message": "API rate limit exceeded"}]
        return RefusedError(200, "", errors, exhausted)
    return {
        Fault.UNPROCESSABLE: unprocessable("Line could not be resolved"),
        Fault.FORBIDDEN: RefusedError(403, "Resource not accessible by integration"),
        Fault.NOT_FOUND: RefusedError(404, "Not Found"),
        Fault.NOT_IMPLEMENTED: RefusedError(501, "Not Implemented"),
        Fault.RATE_LIMIT: RefusedError(403, "API rate limit exceeded for installation", headers=exhausted),
        Fault.SECONDARY_RATE_LIMIT: RefusedError(
            403, "You have exceeded a secondary rate limit.", headers={"retry-after": str(math.ceil(wait))}
        ),
    }.get(fault)
