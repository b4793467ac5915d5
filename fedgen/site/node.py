"""Which site a Flower node is: a real one with its own files, or one part of a simulation.

A real site's node configuration has `site-name`, `data-path`, `data-kind` and `state-dir`, and may
have `max-epsilon`. Those come from its operator, and no message can change them.
"""

from collections import defaultdict
from collections.abc import Mapping
from functools import cached_property, partial
from pathlib import Path
from typing import Any

from fedgen.config.settings import Settings
from fedgen.data.source import source_of
from fedgen.data.split import SimulatedSplit, SiteRows, read_site
from fedgen.errors import Refusal
from fedgen.protocol.messages import Envelope
from fedgen.runs.folder import SIMULATED_SITES
from fedgen.site.policy import ReleasePolicy
from fedgen.site.site import Site
from fedgen.site.store import SiteStore

NodeConfig = Mapping[str, Any]


def is_real_site(node: NodeConfig) -> bool:
    return "data-path" in node


def open_site(node: NodeConfig, envelope: Envelope) -> Site | None:
    """None for a spare node: Flower's simulation may start more than the run has clients."""
    settings, index = envelope.settings, int(node["partition-id"])
    root = Path(node.get("state-dir", settings.output_dir / SIMULATED_SITES))
    store = SiteStore(root / envelope.run / str(index))
    policy = _policy(node, envelope, store)
    if is_real_site(node):
        name, served = str(node["site-name"]), node["data-kind"]
        if served != settings.data.name:
            raise Refusal(f"Site {name} serves data={served}, not data={settings.data.name}.")
        data = settings.data.model_copy(update={"root": root})
        read = partial(read_site, data, Path(node["data-path"]), settings.seed, index)
        return Site(index, name, envelope, policy, store, read)
    simulation = _simulation(envelope)
    if index >= len(simulation.names):
        return None
    read, cache = partial(simulation.rows, index), simulation.caches[index]
    return Site(index, simulation.names[index], envelope, policy, store, read, cache)


def _policy(node: NodeConfig, envelope: Envelope, store: SiteStore) -> ReleasePolicy:
    settings = envelope.settings
    max_epsilon = float(node["max-epsilon"]) if "max-epsilon" in node else None
    if settings.privacy.name == "none":
        if max_epsilon is not None:
            raise Refusal("This site has --max-epsilon, and joins only with privacy=dp.")
        return ReleasePolicy(settings)
    # Opacus is slow to import.
    from fedgen.privacy.ledger import Ledger
    from fedgen.site.private_policy import PrivatePolicy

    # A real site's ledger holds all its runs. A simulated site's lasts for one.
    folder = Path(node.get("state-dir", store.folder)) / "privacy-ledger"
    ledger = Ledger(folder, envelope.run, settings.privacy)
    return PrivatePolicy(settings, store.folder, ledger, max_epsilon)


class _Simulation:
    """The data of one run's sites, which a worker keeps from one message to the next."""

    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self.caches: defaultdict[int, dict[str, Any]] = defaultdict(dict)
        data, has_files = settings.data, settings.partition.name == "files"
        self._paths = source_of(data).site_paths() if has_files else []

    @cached_property
    def names(self) -> list[str]:
        if self._paths:
            return [path.name for path in self._paths]
        return [f"client {index}" for index in range(len(self._split))]

    def rows(self, index: int) -> SiteRows:
        if self._paths:
            return read_site(self._settings.data, self._paths[index], self._settings.seed, index)
        return self._split.site(index)

    @cached_property
    def _split(self) -> SimulatedSplit:
        return SimulatedSplit(self._settings)


# By the run's key. It holds the latest run alone.
_simulations: dict[str, _Simulation] = {}


def _simulation(envelope: Envelope) -> _Simulation:
    if envelope.run not in _simulations:
        forget_data()
        _simulations[envelope.run] = _Simulation(envelope.settings)
    return _simulations[envelope.run]


def forget_data() -> None:
    _simulations.clear()
