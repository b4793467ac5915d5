"""What passes between `fedgen deploy coordinator`, its ServerApp and the command that submits."""

import json
import logging
import os
from collections.abc import Iterator
from contextlib import contextmanager

from fedgen.config.settings import Settings
from fedgen.errors import FedgenError
from fedgen.progress import log

# Holds JSON with the path of the coordinator's `bundle` and the number of its `sites`.
COORDINATOR_VARIABLE = "FEDGEN_COORDINATOR"
_MARK = "fedgen: "


def coordinator() -> tuple[str, int] | None:
    """The bundle and the number of sites, in a ServerApp that a coordinator started."""
    if COORDINATOR_VARIABLE not in os.environ:
        return None
    described = json.loads(os.environ[COORDINATOR_VARIABLE])
    return described["bundle"], described["sites"]


def with_real_sites(settings: Settings, sites: int) -> Settings:
    """Refuses the settings that only a simulation can follow."""
    data = settings.data
    if not data.is_users_own:
        raise FedgenError(
            f"Real sites serve their own files, not data={data.name}. "
            "Add data=table, data=image_folder or data=arrays."
        )
    if data.path is not None:
        raise FedgenError(
            "Leave data.path out: each site names its own with `fedgen deploy site --data`."
        )
    if settings.partition.name != "files":
        raise FedgenError(
            f"Leave partition={settings.partition.name} out: each real site is one client."
        )
    return settings.changed("partition", num_clients=sites)


class _Relay(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        print(_MARK + json.dumps([record.levelno, self.format(record)]) + "\n", end="")


@contextmanager
def relayed_log() -> Iterator[None]:
    """Print the log so that `read_relayed` finds it again in Flower's stream of all output."""
    log.handlers, log.propagate = [_Relay()], False
    log.setLevel(logging.INFO)
    try:
        yield
    except (FedgenError, OSError) as error:
        log.error("%s", error)
        raise


def read_relayed(line: str) -> tuple[int, str] | None:
    """The level and the text, if the line is one of the log's."""
    if not line.startswith(_MARK):
        return None
    level, text = json.loads(line.removeprefix(_MARK))
    return level, text
