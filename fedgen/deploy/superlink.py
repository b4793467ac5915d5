"""The process that is Flower's SuperLink, behind the gate.

Its state is in memory. Flower fails a run whose SuperLink restarts even with a database, and
the run folder's checkpoint is what continues it.
"""

import threading
import time
from collections.abc import Mapping
from socket import socket

import uvicorn
from flwr.common.constant import (
    ISOLATION_MODE_PROCESS,
    NOOP_ACCOUNT_NAME,
    NOOP_FLWR_AID,
    TRANSPORT_TYPE_GRPC_RERE,
)
from flwr.server.superlink.linkstate import LinkState
from flwr.supercore.constant import FLWR_IN_MEMORY_DB_NAME, NodeStatus
from flwr.superlink.auth_plugin import NoOpControlAuthnPlugin
from flwr.superlink.cli.flower_superlink import SuperLinkLifespan
from flwr.superlink.config_loader import SuperLinkLifespanConfig

from fedgen.deploy.gate import Gate
from fedgen.deploy.keys import TlsFiles
from fedgen.progress import log

# A ServerApp asks every 3 s whether a node that owes it a reply has gone. A node that came back
# sooner would look busy with a message that it has lost, until the round's time-out.
_MIN_ABSENCE_SECONDS = 8


def serve_superlink(
    public: socket,
    private: socket,
    tls: TlsFiles,
    keys: Mapping[str, bytes],
    token: str,
    executor_secret: bytes,
) -> None:
    from flwr.superlink.main import create_app  # Slow, and the supervisor does not need it.

    superlink = create_app(_config(private, executor_secret), SuperLinkLifespan)
    state: LinkState = superlink.state.linkstate_factory.state()
    nodes = {
        key: state.create_node(NOOP_FLWR_AID, NOOP_ACCOUNT_NAME, key, 0, name=name)
        for name, key in keys.items()
    }

    def is_connected(node: int) -> bool:
        (info,) = state.get_node_info(node_ids=[node])
        return time.time() < info.online_until + _MIN_ABSENCE_SECONDS

    threading.Thread(target=_log_attendance, args=(state,), daemon=True).start()
    config = uvicorn.Config(
        Gate(
            superlink,
            private=private.getsockname(),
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
    )
    uvicorn.Server(config).run([public, private])


def _log_attendance(state: LinkState) -> None:
    before: set[str] = set()
    while True:
        online = {node.name for node in state.get_node_info(statuses=[NodeStatus.ONLINE])}
        for name in sorted(online ^ before):
            log.info("Site %s %s.", name, "joined" if name in online else "left")
        before = online
        time.sleep(1)


def _config(private: socket, executor_secret: bytes) -> SuperLinkLifespanConfig:
    """As `flower-superlink --enable-supernode-auth --isolation process` would have it."""
    host, port = private.getsockname()
    return SuperLinkLifespanConfig(
        host=host,
        port=port,
        insecure=False,
        database=FLWR_IN_MEMORY_DB_NAME,
        enable_supernode_auth=True,
        isolation=ISOLATION_MODE_PROCESS,
        superexec_auth_secret=executor_secret,
        runtime_dependency_install=False,
        simulation=False,
        # The gate checks the token, and uvicorn holds the certificate.
        authn_plugin=NoOpControlAuthnPlugin(),
        certificates=None,
        ssl_ca_certfile=None,
        ssl_certfile=None,
        ssl_keyfile=None,
        fleet_api_type=TRANSPORT_TYPE_GRPC_RERE,
        fleet_api_address=None,
        control_address="",
        health_server_address=None,
        enable_event_log=False,
        event_log_plugin=None,
        fleet_event_log_plugin=None,
        artifact_provider=None,
    )
