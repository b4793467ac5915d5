"""The route filter in front of the SuperLink.

Flower serves nodes, apps and run submission from one application, and lets anyone submit.
The gate runs in the SuperLink's process, so there is no port that leads around it.
"""

import hmac
from base64 import b64encode
from collections.abc import Callable, Mapping

from starlette.datastructures import Headers
from starlette.responses import JSONResponse, Response
from starlette.types import ASGIApp, Receive, Scope, Send

from fedgen.runtimes import flower

# The gate's own route. It tells a site whether it may join: 200, 401 (never) or 409 (not yet).
# Sites and coordinator may run different releases, so its answers are fixed.
MAY_JOIN = "/fedgen/may-join"
_NODE_ROUTES = frozenset(
    f"/v1/fleet/{name}"
    for name in (
        "activate-node",
        "deactivate-node",
        "send-node-heartbeat",
        "pull-messages",
        "push-messages",
        "pull-object",
        "push-object",
        "confirm-message-received",
        # A site of an earlier release needs these two before it can say that the releases differ.
        "get-run",
        "get-fab",
    )
)
# Flower reads a body before it checks the signature. Its arrays travel in pieces of 5 MB.
_MAX_BODY_BYTES = 64 * 2**20


def key_header(public_key: bytes) -> dict[str, str]:
    return {flower.PUBLIC_KEY_HEADER: b64encode(public_key).decode()}


class Gate:
    """`private` is the loopback address of the coordinator's own socket. Others are for sites."""

    def __init__(
        self,
        superlink: ASGIApp,
        *,
        private: tuple[str, int],
        token: str,
        nodes: Mapping[bytes, int],
        is_connected: Callable[[int], bool],
    ) -> None:
        self._superlink = superlink
        self._private = private
        self._authorization = f"Bearer {token}".encode()
        self._nodes = {b64encode(key).decode(): node for key, node in nodes.items()}
        self._is_connected = is_connected

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        answer = None
        if scope["type"] != "lifespan":
            # `server` is the socket that accepted the connection. No header can change it.
            is_coordinators = tuple(scope["server"]) == self._private
            check = self._check_coordinator if is_coordinators else self._check_site
            answer = check(scope["path"], Headers(scope=scope))
        await (answer or self._superlink)(scope, receive, send)

    def _check_coordinator(self, path: str, headers: Headers) -> Response | None:
        # On these routes Flower demands the executor's secret, or a running app's token.
        if path.startswith("/v1/runtime/"):
            return None
        if hmac.compare_digest(headers.get("authorization", "").encode(), self._authorization):
            return None
        return _answer(401, "This takes the coordinator's token.")

    def _check_site(self, path: str, headers: Headers) -> Response | None:
        if path != MAY_JOIN and path not in _NODE_ROUTES:
            return _answer(403, "This address serves sites. Only the coordinator submits runs.")
        # Flower goes on to check that the sender holds the private half.
        node = self._nodes.get(headers.get(flower.PUBLIC_KEY_HEADER, ""))
        if node is None:
            return _answer(401, "This key is not registered.")
        if path == MAY_JOIN:
            return _answer(409, "Not yet.") if self._is_connected(node) else _answer(200, "Yes.")
        length = headers.get("content-length", "")
        if "transfer-encoding" in headers or not length.isdecimal():
            return _answer(411, "A request must state its length.")
        if int(length) > _MAX_BODY_BYTES:
            return _answer(413, "The request is too large.")
        return None


def _answer(status: int, detail: str) -> Response:
    return JSONResponse({"detail": detail}, status)
