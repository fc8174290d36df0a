"""Liveness, readiness and metrics."""

from aiohttp import web
from prometheus_client import CONTENT_TYPE_PLAIN_0_0_4, generate_latest

from bot import metrics
from bot.service import Service
from bot.store import inbox
from bot.store.database import DatabaseDownError, now


class Probes:
    def __init__(self, service: Service) -> None:
        self._service = service

    def routes(self) -> list[web.RouteDef]:
        return [web.get("/healthz", self._alive), web.get("/readyz", self._ready), web.get("/metrics", self._metrics)]

    async def _alive(self, request: web.Request) -> web.Response:
        return web.Response(text="ok\n")

    async def _ready(self, request: web.Request) -> web.Response:
        """GitHub plays no part: deliveries are stored while it is unreachable."""
        if self._service.credentials is None:
            return web.Response(status=503, text="the App is not set up yet\n")
        try:
            await self._service.database.read(now)
        except DatabaseDownError:
            return web.Response(status=503, text="the database is unavailable\n")
        if not self._service.is_working:
            return web.Response(status=503, text="starting or draining\n")
        return web.Response(text="ok\n")

    async def _metrics(self, request: web.Request) -> web.Response:
        try:
            backlog = await self._service.database.read(inbox.backlog)
        except DatabaseDownError:
            metrics.DATABASE_UP.set(0)
        else:
            metrics.DATABASE_UP.set(1)
            metrics.QUEUE_DEPTH.set(backlog.subjects)
            metrics.QUEUE_AGE.set(backlog.oldest_seconds)
        return web.Response(body=generate_latest(), headers={"Content-Type": CONTENT_TYPE_PLAIN_0_0_4})
