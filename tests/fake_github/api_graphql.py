"""Review threads over GraphQL: enough of the language to answer with just the fields that were asked for."""

import json
import re
from collections import deque

from tests.fake_github.records import RefusedError
from tests.fake_github.routing import require, route, visible_repo

_TOKEN = re.compile(r'"(?:[^"\\]|\\.)*"|\$?\w+|[^\s,]')


class QueryError(Exception):
    pass


@route("POST", "/graphql", "metadata:read")
def execute(call):
    tokens = deque(_TOKEN.findall(call.body["query"]))
    root = _mutations(call) if tokens[0] == "mutation" else {"repository": lambda **names: _repository(call, **names)}
    while tokens[0] != "{":
        tokens.popleft()
    try:
        return {"data": _select(root, _selections(tokens, call.body.get("variables") or {}))}
    except QueryError as error:
        return {"errors": [{"message": str(error)}]}
    except RefusedError as refused:  # even these arrive as 200
        kind = "FORBIDDEN" if refused.status == 403 else "NOT_FOUND"
        return {"data": None, "errors": [{"type": kind, "message": str(refused)}]}


def _selections(tokens, variables):
    """Parses `{ name(arguments) { ... } ... }` into (name, arguments, selections)."""
    tokens.popleft()
    found = []
    while (name := tokens.popleft()) != "}":
        arguments = _pairs(tokens, variables) if tokens[0] == "(" else {}
        found.append((name, arguments, _selections(tokens, variables) if tokens[0] == "{" else None))
    return found


def _pairs(tokens, variables):
    tokens.popleft()
    pairs = {}
    while (name := tokens.popleft()) not in ")}":
        tokens.popleft()
        if tokens[0] == "{":
            pairs[name] = _pairs(tokens, variables)
        else:
            word = tokens.popleft()
            pairs[name] = variables.get(word[1:]) if word.startswith("$") else json.loads(word)
    return pairs


def _select(value, selections):
    if value is None or selections is None:
        return value
    if isinstance(value, list):
        return [_select(item, selections) for item in value]
    answer = {}
    for name, arguments, inner in selections:
        if name not in value:
            raise QueryError(f"Field '{name}' doesn't exist, or the fake lacks it")
        answer[name] = _select(value[name](**arguments) if callable(value[name]) else value[name], inner)
    return answer


def _connection(call, items, shape):
    def page(first=None, after=None):
        if first is None or not 1 <= first <= 100:
            raise QueryError("You must provide a `first` value between 1 and 100")
        start = int(after or 0)
        end = start + min(first, call.hub.page_size)
        info = {"hasNextPage": end < len(items), "endCursor": str(end)}
        return {"totalCount": len(items), "pageInfo": info, "nodes": [shape(item) for item in items[start:end]]}

    return page


def _repository(call, owner, name):
    repo = visible_repo(call.hub, call.token, owner, name)

    def pull_request(number):
        require(call.token, "pull_requests:read")
        if number not in repo.pulls:
            raise RefusedError(404, f"Could not resolve to a PullRequest with the number of {number}.")
        return {"reviewThreads": _connection(call, repo.pulls[number].threads, lambda thread: _thread(call, thread))}

    return {"pullRequest": pull_request}


def _actor(login):
    return {"login": login.removesuffix("[bot]"), "__typename": "Bot" if login.endswith("[bot]") else "User"}


def _comment(comment):
    return {"id": f"C_{comment.id}", "fullDatabaseId": str(comment.id), "author": _actor(comment.user)}


def _thread(call, thread):
    may_resolve = call.token.allows("pull_requests", "write") and call.token.allows("contents", "write")
    return {
        "id": f"PRRT_{thread.id}",
        "isResolved": thread.is_resolved,
        "isOutdated": thread.is_outdated,
        "viewerCanResolve": may_resolve and not thread.is_resolved,
        "viewerCanUnresolve": may_resolve and thread.is_resolved,
        # The schema types this as a User, even where a bot did it.
        "resolvedBy": thread.resolved_by and {"login": thread.resolved_by, "__typename": "User"},
        "comments": _connection(call, thread.comments, _comment),
    }


def _mutations(call):
    def mutation(action):
        def run(**arguments):
            pull, thread = _locate(call, arguments["input"]["threadId"])
            require(call.token, "pull_requests:write")
            require(call.token, "contents:write")
            getattr(pull, action)(thread, call.token.login)
            call.wrote = True
            return {"thread": _thread(call, thread), "clientMutationId": None}

        return run

    return {"resolveReviewThread": mutation("resolve"), "unresolveReviewThread": mutation("unresolve")}


def _locate(call, node_id):
    for repo in call.hub.repos.values():
        for pull in repo.pulls.values():
            for thread in pull.threads:
                if node_id == f"PRRT_{thread.id}":
                    visible_repo(call.hub, call.token, repo.owner, repo.name)
                    return pull, thread
    raise RefusedError(404, f"Could not resolve to a node with the global id of '{node_id}'")
