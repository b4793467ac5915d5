"""`fedgen deploy coordinator`: keeps a SuperLink running until a signal comes."""

import ipaddress
import json
import multiprocessing
import secrets
import shutil
import socket
import ssl
import time
from pathlib import Path

from fedgen.coordinator.deployed import COORDINATOR_VARIABLE
from fedgen.errors import FedgenError
from fedgen.offline import environment
from fedgen.progress import log
from fedgen.runtimes import flower
from fedgen.runtimes.deploy.bundle import CoordinatorBundle
from fedgen.runtimes.deploy.control import published
from fedgen.runtimes.deploy.executor import RuntimeApi, execute_server_apps
from fedgen.runtimes.deploy.keys import LOOPBACK, read_public_key
from fedgen.runtimes.deploy.processes import service, start_child, stop_children
from fedgen.runtimes.deploy.superlink import serve_superlink

# Imported once, so that no run waits for them.
_PRELOAD = [*flower.SUPERLINK_MODULES, "pandas", "torch"]
_RESTART_SECONDS = 2


def run_coordinator(path: Path) -> None:
    bundle = CoordinatorBundle.load(path)
    keys = _site_keys(bundle)
    _check_certificate(bundle)
    described = json.dumps({"bundle": str(bundle.path), "sites": len(bundle.sites)})
    with (
        bundle.in_use(bundle.tls.key),
        _public_socket(bundle) as public,
        socket.create_server((LOOPBACK, 0)) as private,
        environment({COORDINATOR_VARIABLE: described, "FLWR_HOME": str(bundle.flower_home)}),
        service(),
    ):
        multiprocessing.set_forkserver_preload(_PRELOAD)
        # Flower would use the copy of an app that a crash left half unpacked.
        shutil.rmtree(bundle.flower_home / "apps", ignore_errors=True)
        api = RuntimeApi(
            f"{LOOPBACK}:{private.getsockname()[1]}", bundle.tls.authority.read_bytes()
        )
        token = secrets.token_urlsafe(32)
        with published(bundle, api.address, token):
            while True:
                superlink = start_child(
                    serve_superlink, public, private, bundle.tls, keys, token, api.secret
                )
                log.info(
                    "Listening at %s for %s (SuperLink process %s).",
                    bundle.address,
                    ", ".join(keys),
                    superlink.pid,
                )
                execute_server_apps(superlink, api)
                stop_children()
                log.warning(
                    "The SuperLink ended, and will restart. Use `fedgen resume` on its runs."
                )
                time.sleep(_RESTART_SECONDS)


def _site_keys(bundle: CoordinatorBundle) -> dict[str, bytes]:
    keys: dict[str, bytes] = {}
    for name in bundle.sites:
        file = bundle.public_key(name)
        if not file.exists():
            raise FedgenError(f"{file} is missing. Site {name} makes one with `fedgen deploy key`.")
        key = flower.public_key_bytes(read_public_key(file))
        if twins := [other for other, known in keys.items() if known == key]:
            raise FedgenError(f"{file} is also the key of {twins[0]}. Each site needs its own.")
        keys[name] = key
    return keys


def _check_certificate(bundle: CoordinatorBundle) -> None:
    tls = bundle.tls
    try:
        ssl.create_default_context(cafile=tls.authority).load_cert_chain(tls.certificate, tls.key)
    except OSError:
        raise FedgenError(
            f"Cannot load ca.crt, server.crt and server.key in {bundle.path}. Copy them again."
        ) from None


def _public_socket(bundle: CoordinatorBundle) -> socket.socket:
    """On every interface unless the host is loopback: behind a NAT, its address is not local."""
    host = LOOPBACK if bundle.host == "localhost" else bundle.host
    try:
        address = ipaddress.ip_address(host)
        is_loopback, is_v6 = address.is_loopback, address.version == 6
    except ValueError:
        is_loopback, is_v6 = False, socket.has_dualstack_ipv6()
    try:
        return socket.create_server(
            (host if is_loopback else "", bundle.port),
            family=socket.AF_INET6 if is_v6 else socket.AF_INET,
            dualstack_ipv6=is_v6 and not is_loopback,
        )
    except OSError as error:
        raise FedgenError(
            f"Cannot listen on port {bundle.port}: {error.strerror}. Free the port, or change it "
            "in every bundle.json."
        ) from None
