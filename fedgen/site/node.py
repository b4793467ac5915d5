"""Which part of a simulation a Flower node is, and the release policy of any site."""

from collections import defaultdict
from collections.abc import Mapping
from functools import cached_property, partial
from typing import Any

from fedgen.config.settings import Settings
from fedgen.data.source import source_of
from fedgen.data.split import SimulatedSplit, SiteRows, own_rows, with_holdout
from fedgen.privacy.ledger import Ledger
from fedgen.protocol.messages import Envelope
from fedgen.runs.folder import SIMULATED_SITES
from fedgen.site.operator import Operator
from fedgen.site.policy import ReleasePolicy
from fedgen.site.private_policy import PrivatePolicy
from fedgen.site.site import Site
from fedgen.site.store import SiteStore

NodeConfig = Mapping[str, Any]


def is_real_site(node: NodeConfig) -> bool:
    return "data-path" in node


def open_simulated_site(node: NodeConfig, envelope: Envelope) -> Site | None:
    """None for a spare node: Flower's simulation may start more than the run has clients."""
    settings, index = envelope.settings, int(node["partition-id"])
    simulation = _simulation(envelope)
    if index >= len(simulation.names):
        return None
    store = SiteStore(settings.output_dir / SIMULATED_SITES / envelope.run / str(index))
    policy = policy_for(settings, envelope.run, store)
    read, cache = partial(simulation.rows, index), simulation.caches[index]
    return Site(index, simulation.names[index], envelope, policy, store, read, cache)


def policy_for(
    settings: Settings, run: str, store: SiteStore, operator: Operator | None = None
) -> ReleasePolicy:
    if not settings.is_private:
        return ReleasePolicy(settings)
    # A real site's ledger holds all its runs. A simulated site's lasts for one.
    folder = (operator.state_dir if operator else store.folder) / "privacy-ledger"
    ledger = Ledger(folder, run, settings.privacy, operator.max_epsilon if operator else None)
    return PrivatePolicy(settings, store.folder, ledger)


class _Simulation:
    """The data of one run's sites, which a worker keeps from one message to the next."""

    def __init__(self, settings: Settings) -> None:
        self._settings, self.data = settings, settings.data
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
            rows = own_rows(self._settings, self._paths[index])
            return with_holdout(rows, self.data.holdout, self._settings.seed, index)
        return self._split.site(index)

    @cached_property
    def _split(self) -> SimulatedSplit:
        return SimulatedSplit(self._settings)


# By the run's key. It holds the latest run alone.
_simulations: dict[str, _Simulation] = {}


def _simulation(envelope: Envelope) -> _Simulation:
    known = _simulations.get(envelope.run)
    if known is None or known.data != envelope.settings.data:
        forget_data()
        _simulations[envelope.run] = _Simulation(envelope.settings)
    return _simulations[envelope.run]


def forget_data() -> None:
    _simulations.clear()
