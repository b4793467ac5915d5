"""`fedgen deploy site`: keeps a site connected to its coordinator until a signal comes."""

import gc
import time
from collections.abc import Mapping
from contextlib import closing
from functools import partial
from pathlib import Path

import httpx

from fedgen.progress import log
from fedgen.runtimes import flower
from fedgen.runtimes.deploy.bundle import SiteBundle
from fedgen.runtimes.deploy.joining import wait_until_admitted
from fedgen.runtimes.deploy.keys import read_private_key
from fedgen.runtimes.deploy.processes import service
from fedgen.runtimes.deploy.worker import Worker, WorkerEnded
from fedgen.site.operator import Operator

_REJOIN_SECONDS = 2
# Between two requests for messages, should a coordinator not hold them.
_IDLE_SECONDS = 0.02


def run_site(path: Path, data: Path, limits: Mapping[str, object]) -> None:
    """`limits` are the operator's flags, by the names of `Operator`'s fields."""
    site = SiteBundle.load(path)
    key = read_private_key(site.key)  # Refuses a damaged key before the slow reading of the data.
    data = data.expanduser().absolute()
    with site.in_use(site.key), service():
        fields = {"partition_id": site.index, "site_name": site.name, "state_dir": site.state}
        operator = Operator.model_validate({**fields, "data_path": data, "data_kind": "", **limits})
        worker = Worker()
        operator = operator.model_copy(update={"data_kind": worker.kind_of_data(operator)})
        while True:
            wait_until_admitted(site)
            log.info(
                "Joining %s as %s (worker process %s).", site.address, site.name, worker.process.pid
            )
            with closing(flower.Node(site.address, site.tls.authority.read_bytes(), key)) as node:
                _answer_until_failure(node, worker, operator)
                # A message may be lost now. A site that stayed would seem to be working on it.
                node.leave()
            time.sleep(_REJOIN_SECONDS)


def _answer_until_failure(node: flower.Node, worker: Worker, operator: Operator) -> None:
    try:
        node.join()
        gc.freeze()  # So that a collection visits only what is new.
        while True:
            if node.answer_next(partial(worker.answer, operator)):
                gc.collect()  # httpx keeps each request's bytes in a reference cycle.
            else:
                worker.renew_if_idle()
                time.sleep(_IDLE_SECONDS)
    except httpx.HTTPError as error:
        log.warning("Lost the coordinator: %s", str(error).partition("\n")[0])
    except WorkerEnded as error:
        log.warning("%s", error)
        worker.renew()
    except Exception:  # No message, however malformed, ends a site.
        log.exception("Could not take a message.")
