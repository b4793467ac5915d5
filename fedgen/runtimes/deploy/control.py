"""How the coordinator's own user reaches the SuperLink, with fedgen or with Flower's command.

The address and the token are new at each start, and lie in the bundle's private state folder.
"""

import json
from collections.abc import Iterator
from contextlib import closing, contextmanager

import tomli_w

from fedgen.errors import FedgenError
from fedgen.offline import environment
from fedgen.runtimes import flower
from fedgen.runtimes.deploy.bundle import CoordinatorBundle
from fedgen.runtimes.deploy.keys import LOOPBACK, write_private

_CONNECTION = "connection.json"


@contextmanager
def published(bundle: CoordinatorBundle, address: str, token: str) -> Iterator[None]:
    connection = {"address": address, "root-certificates": str(bundle.tls.authority)}
    flower_config = {"superlink": {"default": "fedgen", "fedgen": connection}}
    write_private(bundle.flower_home / "config.toml", tomli_w.dumps(flower_config))
    login = flower.store_login(bundle.flower_home, address, token)
    write_private(bundle.state / _CONNECTION, json.dumps({"address": address, "token": token}))
    try:
        yield
    finally:
        (bundle.state / _CONNECTION).unlink(missing_ok=True)
        login.unlink(missing_ok=True)


def connect(bundle: CoordinatorBundle) -> closing[flower.Control]:
    try:
        connection = json.loads((bundle.state / _CONNECTION).read_bytes())
    except FileNotFoundError:
        raise not_running(bundle) from None
    with environment({"no_proxy": LOOPBACK}):
        authority = bundle.tls.authority.read_bytes()
        return closing(flower.Control(connection["address"], authority, connection["token"]))


def not_running(bundle: CoordinatorBundle) -> FedgenError:
    return FedgenError(
        "The coordinator is not running on this machine. "
        f"Start it with: fedgen deploy coordinator {bundle.path}"
    )
