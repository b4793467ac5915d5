"""Holds a request for messages or for a run until there may be one, so that nobody polls."""

import asyncio
from contextlib import suppress

from starlette.datastructures import Headers
from starlette.types import ASGIApp, Receive, Scope, Send

from fedgen.runtimes import flower

# Each route that is held, and the route that brings news for it.
HELD_UNTIL = {
    "/v1/fleet/pull-messages": "/v1/runtime/push-messages",
    "/v1/runtime/pull-messages": "/v1/fleet/push-messages",
    "/v1/runtime/acquire-task": "/v1/control/start-run",
}
# What no request announces, such as a site that has gone, is noticed after so long.
_HOLD_SECONDS = 2.0


class LongPoll:
    """It stands behind the gate, which lets only registered keys through."""

    def __init__(self, superlink: ASGIApp, hold_seconds: float = _HOLD_SECONDS) -> None:
        self._superlink, self._hold_seconds = superlink, hold_seconds
        # Whether a route has brought news since each party last asked. A site goes by its key.
        self._news: dict[str, dict[str, asyncio.Event]] = {path: {} for path in HELD_UNTIL.values()}

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        path = scope.get("path", "")
        if path in HELD_UNTIL:
            is_site = path.startswith("/v1/fleet/")
            party = Headers(scope=scope).get(flower.PUBLIC_KEY_HEADER, "") if is_site else ""
            parties = self._news[HELD_UNTIL[path]]
            if party in parties:
                await self._wait_for(parties[party])
            else:  # There may be news from before its first request.
                parties[party] = asyncio.Event()
        await self._superlink(scope, receive, send)
        for news in self._news.get(path, {}).values():
            news.set()

    async def _wait_for(self, news: asyncio.Event) -> None:
        with suppress(TimeoutError):
            await asyncio.wait_for(news.wait(), self._hold_seconds)
        news.clear()
