"""How the coordinator's own user reaches the SuperLink, with fedgen or with Flower's command.

The address and the token are new at each start, and lie in the bundle's private state folder.
"""

import json
from collections.abc import Iterator
from contextlib import contextmanager

import httpx
import tomli_w
from flwr.cli.constant import ACCESS_TOKEN_STORE_KEY, AUTHN_TYPE_STORE_KEY, REFRESH_TOKEN_STORE_KEY
from flwr.common.constant import AuthnType
from flwr.supercore.control import ControlHttpClient
from flwr.supercore.credential_store.file_credential_store import FileCredentialStore
from flwr.supercore.protobuf.client import ProtobufCall, ProtobufRequestContext

from fedgen.deploy.bundle import CoordinatorBundle
from fedgen.deploy.keys import LOOPBACK, write_private
from fedgen.errors import FedgenError
from fedgen.offline import environment

_CONNECTION = "connection.json"


@contextmanager
def published(bundle: CoordinatorBundle, address: str, token: str) -> Iterator[None]:
    connection = {"address": address, "root-certificates": str(bundle.tls.authority)}
    flower_config = {"superlink": {"default": "fedgen", "fedgen": connection}}
    write_private(bundle.flower_home / "config.toml", tomli_w.dumps(flower_config))
    # Flower's command sends a token only if it finds one stored as if by `flwr login`.
    credentials = FileCredentialStore(bundle.flower_home / "credentials.yaml")
    credentials.file_path.unlink(missing_ok=True)
    credentials.set(AUTHN_TYPE_STORE_KEY % address, AuthnType.OIDC.encode())
    credentials.set(ACCESS_TOKEN_STORE_KEY % address, token.encode())
    credentials.set(REFRESH_TOKEN_STORE_KEY % address, b"unused")
    write_private(bundle.state / _CONNECTION, json.dumps({"address": address, "token": token}))
    try:
        yield
    finally:
        (bundle.state / _CONNECTION).unlink(missing_ok=True)
        credentials.file_path.unlink(missing_ok=True)


def connect(bundle: CoordinatorBundle) -> ControlHttpClient:
    try:
        connection = json.loads((bundle.state / _CONNECTION).read_bytes())
    except FileNotFoundError:
        raise not_running(bundle) from None
    with environment({"no_proxy": LOOPBACK}):
        return ControlHttpClient.from_server_address(
            connection["address"],
            False,
            bundle.tls.authority.read_bytes(),
            [_Bearer(connection["token"])],
        )


def not_running(bundle: CoordinatorBundle) -> FedgenError:
    return FedgenError(
        "The coordinator is not running on this machine. "
        f"Start it with: fedgen deploy coordinator {bundle.path}"
    )


class _Bearer:
    def __init__(self, token: str) -> None:
        self._token = token

    def intercept(self, context: ProtobufRequestContext, call_next: ProtobufCall) -> httpx.Response:
        context.request.headers["Authorization"] = f"Bearer {self._token}"
        return call_next(context)
