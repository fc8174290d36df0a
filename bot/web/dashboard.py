"""The dashboard, behind `SKIPJACK_DASHBOARD_TOKEN`. Without one it has no routes."""

import structlog
from aiohttp import web

from bot.service import Service
from bot.store import jobs
from bot.store.database import DatabaseDownError
from bot.web.overview import overview
from bot.web.pages import form_of, notice, page, same_secret
from bot.web.sessions import SESSION_SECONDS, Sessions

HOME = "/dashboard"
_COOKIE = "skipjack_session"
log = structlog.get_logger(__name__)


class Dashboard:
    def __init__(self, service: Service, token: str) -> None:
        self._service = service
        self._sessions = Sessions(token)

    def routes(self) -> list[web.RouteDef]:
        return [
            web.get("/", self._go_home),
            web.get(f"{HOME}/", self._go_home),
            web.get(HOME, self._show),
            web.post(f"{HOME}/login", self._log_in),
            web.post(f"{HOME}/logout", self._log_out),
            web.post(f"{HOME}/jobs/{{job:[0-9a-f-]+}}/retry", self._retry),
        ]

    async def _go_home(self, request: web.Request) -> web.Response:
        return _redirect_home()

    async def _show(self, request: web.Request) -> web.Response:
        if not self._sessions.is_valid(cookie := request.cookies.get(_COOKIE, "")):
            return page("login.html", 401, problem=None)
        try:
            figures = await self._service.database.read(overview)
        except DatabaseDownError:
            return _database_is_down()
        return page("dashboard.html", figures=figures, form_token=self._sessions.form_token(cookie))

    async def _log_in(self, request: web.Request) -> web.Response:
        if (cookie := self._sessions.open((await form_of(request)).get("token", ""))) is None:
            log.warning("a wrong dashboard token was given", client=request.remote)
            return page("login.html", 401, problem="That is not the dashboard token.")
        response = _redirect_home()
        over_tls = request.headers.get("Origin", "").startswith("https:")  # a proxy ends TLS, so ask the browser
        response.set_cookie(
            _COOKIE, cookie, max_age=SESSION_SECONDS, path=HOME, httponly=True, samesite="Lax", secure=over_tls
        )
        return response

    async def _log_out(self, request: web.Request) -> web.Response:
        if not await self._is_from_our_page(request):
            return _stale_form()
        response = _redirect_home()
        response.del_cookie(_COOKIE, path=HOME)
        return response

    async def _retry(self, request: web.Request) -> web.Response:
        if not await self._is_from_our_page(request):
            return _stale_form()
        try:
            found = await self._service.database.write(jobs.retry, request.match_info["job"])
        except DatabaseDownError:
            return _database_is_down()
        if not found:
            return notice(404, "Nothing to retry", "That job's work has been done since, or pruned.")
        log.info("retry asked for on the dashboard", job=request.match_info["job"])
        self._service.news.set()
        return _redirect_home()

    async def _is_from_our_page(self, request: web.Request) -> bool:
        if not self._sessions.is_valid(cookie := request.cookies.get(_COOKIE, "")):
            return False
        return same_secret((await form_of(request)).get("form_token", ""), self._sessions.form_token(cookie))


def _redirect_home() -> web.Response:
    return web.Response(status=303, headers={"Location": HOME})


def _stale_form() -> web.Response:
    return notice(403, "Nothing was changed", "The session has ended, or the form is not ours. Reload the dashboard.")


def _database_is_down() -> web.Response:
    return notice(503, "The database is unavailable", "The server keeps trying. `skipjack doctor` says what is wrong.")
