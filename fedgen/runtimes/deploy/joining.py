"""Waits until the coordinator will admit a site, and says why when it never will."""

import ssl
import time
from datetime import UTC, datetime
from email.utils import parsedate_to_datetime

import httpx

from fedgen.errors import FedgenError
from fedgen.progress import log
from fedgen.runtimes import flower
from fedgen.runtimes.deploy.bundle import SiteBundle
from fedgen.runtimes.deploy.gate import MAY_JOIN, key_header
from fedgen.runtimes.deploy.keys import public_half

_RETRY_SECONDS = 2


def wait_until_admitted(site: SiteBundle) -> None:
    try:
        trust = ssl.create_default_context(cafile=site.tls.authority)
    except OSError:
        raise FedgenError(f"Cannot load {site.tls.authority}. Copy the bundle again.") from None
    headers = key_header(flower.public_key_bytes(public_half(site.key)))
    said = None
    with httpx.Client(verify=trust, headers=headers, timeout=20) as client:
        while obstacle := _obstacle(client, site):
            if obstacle != said:
                log.info("%s", said := obstacle)
            time.sleep(_RETRY_SECONDS)


def _obstacle(client: httpx.Client, site: SiteBundle) -> str | None:
    try:
        response = client.get(f"https://{site.address}{MAY_JOIN}")
    except httpx.TransportError as error:
        if "CERTIFICATE_VERIFY_FAILED" in str(error):
            raise FedgenError(
                f"The server at {site.address} is not this bundle's coordinator ({error}). "
                "Both bundles must come from one `fedgen deploy init`."
            ) from None
        return f"Waiting for the coordinator at {site.address} ({error})."
    if response.status_code == httpx.codes.UNAUTHORIZED:
        raise FedgenError(
            f"The key {site.key} is not registered at the coordinator. Hand over the file that "
            f"`fedgen deploy key {site.path}` names, and have the coordinator restarted."
        )
    if response.status_code == httpx.codes.CONFLICT:
        return (
            f"Waiting: the coordinator still counts {site.name} as connected. That lasts about a "
            "minute after a crash, or for as long as a copy of this bundle runs elsewhere."
        )
    if response.status_code != httpx.codes.OK:
        return f"Waiting for the coordinator at {site.address} (HTTP {response.status_code})."
    _compare_clocks(response)
    return None


def _compare_clocks(response: httpx.Response) -> None:
    """The SuperLink refuses a signature from the future, or an old one."""
    ahead = (datetime.now(UTC) - parsedate_to_datetime(response.headers["date"])).total_seconds()
    # The header counts whole seconds, and is up to one more out of date.
    if not -flower.MAX_CLOCK_BEHIND < ahead < flower.MAX_CLOCK_AHEAD + 2:
        log.warning(
            "This clock seems to be %+.0f s off the coordinator's. Set both if joining fails.",
            ahead,
        )
