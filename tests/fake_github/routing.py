"""What every API handler shares: the route table, authentication, permissions and paging."""

import base64
import time
from dataclasses import dataclass, field

import jwt

from tests.fake_github.records import RefusedError

ROUTES = []
AS_APP = "app"
ANYONE = "anyone"
REPO = "/repos/{owner}/{repo}"


def route(method, path, needs, status=200):
    """`needs` is AS_APP, ANYONE, or permissions such as "issues:read pull_requests:read", of which one suffices."""

    def register(handler):
        ROUTES.append((method, path, needs, status, handler))
        return handler

    return register


@dataclass
class Call:
    hub: object
    request: object
    body: object
    status: int
    token: object = None
    repo: object = None
    headers: dict = field(default_factory=dict)
    wrote: bool = False

    def __getitem__(self, name):
        return self.request.match_info[name]

    @property
    def query(self):
        return self.request.query

    @property
    def pull(self):
        number = self.request.match_info.get("pull_number") or self["issue_number"]
        if not (number.isdecimal() and int(number) in self.repo.pulls):
            raise RefusedError(404, "Not Found")
        return self.repo.pulls[int(number)]

    @property
    def page_size(self):
        return min(int(self.query.get("per_page", 30)), 100, self.hub.page_size)

    def page(self, items):
        number = int(self.query.get("page", 1))
        if number * self.page_size < len(items):
            self.link_next(page=number + 1)
        return items[(number - 1) * self.page_size : number * self.page_size]

    def link_next(self, **query):
        self.headers["link"] = f'<{self.request.url.update_query(query)}>; rel="next"'

    def authorise(self, needs):
        header = self.request.headers.get("Authorization", "")
        if needs == AS_APP:
            _verify_jwt(self.hub, header)
        elif needs != ANYONE:
            self.token = token_in(self.hub, header)
            if "repo" in self.request.match_info:
                self.repo = visible_repo(self.hub, self.token, self["owner"], self["repo"])
            require(self.token, needs)


def require(token, needs):
    if not any(token.allows(*need.split(":")) for need in needs.split()):
        raise RefusedError(403, "Resource not accessible by integration")


def token_in(hub, header):
    scheme, _, secret = header.partition(" ")
    if scheme.lower() == "basic":
        user, _, password = base64.b64decode(secret).decode().partition(":")
        secret = password if user == "x-access-token" else ""
    token = hub.tokens.get(secret)
    if token is None or token.expires_at <= time.time():
        raise RefusedError(401, "Bad credentials")
    if token.installation.suspended:
        raise RefusedError(403, "This installation has been suspended")
    return token


def visible_repo(hub, token, owner, name):
    repo = hub.repos.get(f"{owner}/{name}")
    if repo is None or repo.installation is not token.installation or name not in (token.repositories or [name]):
        raise RefusedError(404, "Not Found")
    return repo


def _verify_jwt(hub, header):
    scheme, _, encoded = header.partition(" ")
    try:
        claims = jwt.decode(encoded, hub.public_key, ["RS256"], options={"require": ["iat", "exp", "iss"]})
    except jwt.PyJWTError:
        claims = None
    if claims is None or scheme.lower() != "bearer":
        raise RefusedError(401, "A JSON web token could not be decoded")
    if claims["exp"] > time.time() + 600:
        raise RefusedError(401, "'Expiration time' claim ('exp') is too far in the future")
    if str(claims["iss"]) != str(hub.app_id):
        raise RefusedError(404, "Integration not found")
