"""Writes a new federation's bundles, and a site's own key."""

import ipaddress
import re
import shutil
from collections.abc import Sequence
from pathlib import Path

from fedgen.errors import FedgenError
from fedgen.runtimes.deploy.bundle import CoordinatorBundle, SiteBundle
from fedgen.runtimes.deploy.keys import create_node_key, public_half, write_public_key

_SITE_NAME = re.compile(r"\w([\w .-]{0,62}\w)?")
_HOST_NAME = re.compile(r"([\w-]{1,63}\.)*[\w-]*[a-z][\w-]*", re.ASCII)


def create_bundles(folder: Path, host: str, port: int, sites: Sequence[str]) -> list[Path]:
    """Sites are numbered in the order of their names, as `partition=files` numbers files."""
    host, names = _checked_host(host), sorted(_checked_names(sites))
    if not 1 <= port <= 65535:
        raise FedgenError(f"--port {port}: a port is from 1 to 65535.")
    paths = [folder / name for name in (CoordinatorBundle.role, *names)]
    if taken := [path for path in paths if path.exists()]:
        raise FedgenError(f"{taken[0]} exists, and keys are never replaced. Choose another folder.")
    folder.mkdir(parents=True, exist_ok=True)
    try:
        _write(CoordinatorBundle(path=paths[0], host=host, port=port, sites=tuple(names)))
    except BaseException:
        for path in paths:
            shutil.rmtree(path, ignore_errors=True)
        raise
    return paths


def create_own_key(site: SiteBundle) -> Path:
    """Returns the file to hand to the coordinator. A key that the site made before is kept."""
    if not site.own_key.exists():
        create_node_key(site.own_key)
    public = site.path / f"{site.name}.pub"
    write_public_key(public, public_half(site.own_key))
    return public


def _write(coordinator: CoordinatorBundle) -> None:
    coordinator.save()
    coordinator.tls.create(coordinator.host)
    for index, name in enumerate(coordinator.sites):
        path = coordinator.path.with_name(name)
        site = SiteBundle(
            path=path, host=coordinator.host, port=coordinator.port, name=name, index=index
        )
        site.save()
        shutil.copyfile(coordinator.tls.authority, site.tls.authority)
        create_node_key(site.issued_key)
        coordinator.public_key(name).parent.mkdir(exist_ok=True)
        write_public_key(coordinator.public_key(name), public_half(site.issued_key))


def _checked_host(host: str) -> str:
    try:
        address = ipaddress.ip_address(host.strip("[]"))
    except ValueError:
        if _HOST_NAME.fullmatch(host.lower()):
            return host.lower()
    else:
        if not address.is_unspecified:
            return str(address)
    raise FedgenError(
        f"--host {host}: give the name or IP address at which sites reach the coordinator, "
        "such as fl.example.org, with no https:// and no port."
    )


def _checked_names(sites: Sequence[str]) -> list[str]:
    names = [name.strip() for name in sites]
    seen = {CoordinatorBundle.role}
    for name in names:
        if not _SITE_NAME.fullmatch(name):
            raise FedgenError(
                f"--sites: {name!r} cannot name a site's folder. Use up to 64 letters and "
                "digits, with spaces, dots or hyphens between them."
            )
        # Some file systems ignore case.
        if name.casefold() in seen:
            raise FedgenError(f"--sites: the name {name} is taken. Each bundle needs its own.")
        seen.add(name.casefold())
    return names
