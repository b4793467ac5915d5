"""What the queries that carry a model have in common."""

import copy
from collections.abc import Collection
from typing import Any, Generic, Self

from fedgen.compute import seeded
from fedgen.errors import FedgenError
from fedgen.learning.model import Model
from fedgen.learning.spec import ModelSpec
from fedgen.protocol.messages import AnyReply, Query
from fedgen.registry import MODELS
from fedgen.site.site import Site
from fedgen.tensors import Tensors, of_parts, under

# By role, the model that this process built last, and what for. The sites get copies of it.
_untrained: dict[str, tuple[object, Model]] = {}


class ModelQuery(Query[AnyReply], Generic[AnyReply]):
    may_lack_sites = True

    spec: ModelSpec
    model: Tensors

    def for_parts(self, parts: Collection[str]) -> Self:
        """Without the class experts that a site has no rows for."""
        return self.model_copy(update={"model": of_parts(parts, self.model)})

    def build(self, site: Site) -> Any:
        return build_model(site, self.spec, self.model)

    def sent_parts(self, model: Model) -> dict[str, Model]:
        return {prefix: part for prefix, part in model.parts().items() if under(prefix, self.model)}


def build_model(site: Site, spec: ModelSpec, weights: Tensors) -> Model:
    model = _new_model(site, spec)
    # Not strict, since some parts may be left out.
    if unknown := model.load_state_dict(weights, strict=False).unexpected_keys:
        raise FedgenError(f"The site's model has no place for the weights {unknown[0]!r}.")
    return model.eval()


def _new_model(site: Site, spec: ModelSpec) -> Model:
    """A copy on the device saves drawing weights, and nothing of an earlier message is in it."""
    # A plug-in may hold a function that refers to the model, which a copy would share.
    if spec.kind in MODELS[spec.role].plug_ins:
        return _built(site, spec)
    built_for = spec, site.envelope.run, site.envelope.agreed_schema, site.device
    if spec.role not in _untrained or _untrained[spec.role][0] != built_for:
        _untrained[spec.role] = built_for, _built(site, spec)
    model = _untrained[spec.role][1]
    return copy.deepcopy(model, {id(model.schema): model.schema})


def _built(site: Site, spec: ModelSpec) -> Model:
    with seeded():
        return spec.build(site.schema).to(site.device)


def forget_models() -> None:
    _untrained.clear()
