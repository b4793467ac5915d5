"""One client, as rebuilt from a node's configuration and a message."""

from collections import OrderedDict
from collections.abc import Callable, Mapping
from functools import cached_property
from pathlib import Path
from typing import Any, TypeVar

from fedgen.apps.store import SiteStore
from fedgen.compute import find_device, seeded
from fedgen.config.settings import Settings, parse
from fedgen.data.sites import SimulatedSplit, SiteRows, read_site, site_paths
from fedgen.errors import FedgenError
from fedgen.federation.wire import Payload
from fedgen.models.base import Model, Tensors
from fedgen.models.spec import ModelSpec
from fedgen.models.tensors import under
from fedgen.runs.folder import SIMULATED_SITES
from fedgen.schema import schema_from_json
from fedgen.schema.base import Schema
from fedgen.schema.examples import Examples

Value = TypeVar("Value")

_CACHE_SIZE = 512
_cache: OrderedDict[tuple[object, ...], Any] = OrderedDict()


def forget_data() -> None:
    _cache.clear()


def _cached(key: tuple[object, ...], make: Callable[[], Value]) -> Value:
    """A simulation's worker serves many rounds, and reads and encodes its data once."""
    if key not in _cache:
        _cache[key] = make()
    _cache.move_to_end(key)
    if len(_cache) > _CACHE_SIZE:
        _cache.popitem(last=False)
    return _cache[key]


class Site:
    """A real site's node configuration has `site-name`, `data-path` and `state-dir`.

    It may have `max-epsilon`. All those come from its operator, and no message can change them.
    """

    def __init__(self, node_config: Mapping[str, Any], request: Payload) -> None:
        self.request = request
        self.index = int(node_config["partition-id"])
        self.settings = parse(Settings, request.fields["settings"])
        self.device = find_device(self.settings.device)
        self._node = node_config
        self.run_key = str(request.fields["run"])
        if not self.run_key.isalnum():
            raise FedgenError("The run's key must be letters and digits: it names a folder.")

    @property
    def is_spare(self) -> bool:
        """Flower's simulation may start more nodes than the run has clients."""
        if "data-path" in self._node:
            return False
        return self.index >= len(self._paths() if self._has_own_files else self._split())

    @property
    def name(self) -> str:
        if "site-name" in self._node:
            return str(self._node["site-name"])
        return self._paths()[self.index].name if self._has_own_files else f"client {self.index}"

    @property
    def max_epsilon(self) -> float | None:
        return float(self._node["max-epsilon"]) if "max-epsilon" in self._node else None

    @cached_property
    def store(self) -> SiteStore:
        root = Path(self._node.get("state-dir", self.settings.output_dir / SIMULATED_SITES))
        return SiteStore(root / self.run_key / str(self.index))

    @property
    def ledger_folder(self) -> Path:
        """A real site's holds all its runs. A simulated site's lasts for one."""
        return Path(self._node.get("state-dir", self.store.folder)) / "privacy-ledger"

    @property
    def rows(self) -> SiteRows:
        rows = _cached((self.run_key, self.index, "rows"), self._read)
        # A real site reads its files anew for each message. A private greeting has a noisy count.
        greeted = self.request.fields.get("greeted_rows")
        if greeted and greeted != len(rows.train) and self.settings.privacy.name == "none":
            raise FedgenError(
                "The site's data gained or lost rows during the run. Put the earlier data back, "
                "or stop the run and resume it to go on with the new."
            )
        return rows

    @cached_property
    def schema(self) -> Schema:
        return schema_from_json(self.request.fields["schema"])

    @property
    def train(self) -> Examples:
        return self.encoded("train", lambda: self.schema.encode(self.rows.train))

    @property
    def holdout(self) -> Examples:
        return self.encoded("holdout", lambda: self.schema.encode(self.rows.holdout))

    def encoded(self, name: str, encode: Callable[[], Examples]) -> Examples:
        return _cached((self.run_key, self.index, name), encode)

    def model(self) -> Model:
        """The model that the message carries."""
        return self.build(self.request.fields["spec"], under("model.", self.request.tensors))

    def build(self, spec: dict[str, Any], state: Tensors) -> Model:
        with seeded():
            model = ModelSpec.model_validate(spec).build(self.schema)
        # The server leaves out some parts. Asking the model for its own would fit its mixtures.
        if unknown := model.load_state_dict(state, strict=False).unexpected_keys:
            raise FedgenError(f"The site's model has no place for the weights {unknown[0]!r}.")
        return model.to(self.device).eval()

    def sent_parts(self, model: Model) -> dict[str, Model]:
        """The server leaves out the class experts that this site had no rows for."""
        sent = under("model.", self.request.tensors)
        return {prefix: part for prefix, part in model.parts().items() if under(prefix, sent)}

    @property
    def _has_own_files(self) -> bool:
        return self.settings.partition.name == "files"

    def _paths(self) -> list[Path]:
        return _cached((self.run_key, "paths"), lambda: site_paths(self.settings.data))

    def _split(self) -> SimulatedSplit:
        return _cached((self.run_key, "split"), lambda: SimulatedSplit(self.settings))

    def _read(self) -> SiteRows:
        data, seed = self.settings.data, self.settings.seed
        if "data-path" in self._node:
            if not data.is_users_own:
                raise FedgenError(f"A real site serves its own files, not data={data.name}.")
            own = data.model_copy(update={"root": Path(self._node["state-dir"])})
            return read_site(own, Path(self._node["data-path"]), seed, self.index)
        if self._has_own_files:
            return read_site(data, self._paths()[self.index], seed, self.index)
        return self._split().site(self.index)
