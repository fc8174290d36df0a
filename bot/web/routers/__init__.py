"""One router for each concern. A handler only notes which pull request to look at again; jobs do the rest."""

from gidgethub.routing import Router

from bot.web.routers import checks, conversation, installations, pull_requests

ROUTER = Router(checks.router, conversation.router, installations.router, pull_requests.router)
