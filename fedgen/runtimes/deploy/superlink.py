"""The process that is Flower's SuperLink, behind the gate.

Its state is in memory. Flower fails a run whose SuperLink restarts even with a database, and
the run folder's checkpoint is what continues it.
"""

import threading
import time
from collections.abc import Mapping
from socket import IPPROTO_TCP, TCP_NODELAY, socket

import uvicorn

from fedgen.progress import log
from fedgen.runtimes import flower
from fedgen.runtimes.deploy.gate import Gate
from fedgen.runtimes.deploy.keys import TlsFiles
from fedgen.runtimes.deploy.long_poll import LongPoll

# A ServerApp must see that a node which owes it a reply has gone. A node that came back
# before that would look busy with a message that it has lost, until the round's time-out.
_MIN_ABSENCE_SECONDS = 8


def serve_superlink(
    public: socket,
    private: socket,
    tls: TlsFiles,
    keys: Mapping[str, bytes],
    token: str,
    executor_secret: bytes,
) -> None:
    host, port = private.getsockname()
    superlink = flower.SuperLink(host, port, executor_secret)
    nodes = {key: superlink.register(name, key) for name, key in keys.items()}

    def is_connected(node: int) -> bool:
        return time.time() < superlink.online_until(node) + _MIN_ABSENCE_SECONDS

    threading.Thread(target=_log_attendance, args=(superlink,), daemon=True).start()
    config = uvicorn.Config(
        Gate(
            LongPoll(superlink.app),
            private=(host, port),
            token=token,
            nodes=nodes,
            is_connected=is_connected,
        ),
        ssl_certfile=tls.certificate,
        ssl_keyfile=tls.key,
        proxy_headers=False,
        server_header=False,
        ws="none",
        log_level="warning",
        timeout_graceful_shutdown=1,
        # Longer than a client keeps an idle connection, so none is closed under a request.
        timeout_keep_alive=30,
    )
    # asyncio sets it only on sockets that it made. Without it, each answer waits 40 ms.
    for listening in (public, private):
        listening.setsockopt(IPPROTO_TCP, TCP_NODELAY, 1)
    uvicorn.Server(config).run([public, private])


def _log_attendance(superlink: flower.SuperLink) -> None:
    before: set[str] = set()
    while True:
        online = superlink.online_names()
        for name in sorted(online ^ before):
            log.info("Site %s %s.", name, "joined" if name in online else "left")
        before = online
        time.sleep(1)
