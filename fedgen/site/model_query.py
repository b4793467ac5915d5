"""What the queries that carry a model have in common."""

from collections.abc import Collection
from typing import Any, Generic, Self

from fedgen.compute import seeded
from fedgen.errors import FedgenError
from fedgen.learning.model import Model
from fedgen.learning.spec import ModelSpec
from fedgen.protocol.messages import AnyReply, Query
from fedgen.site.site import Site
from fedgen.tensors import Tensors, of_parts, under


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
    with seeded():
        model = spec.build(site.schema)
    # Not strict, since some parts may be left out.
    if unknown := model.load_state_dict(weights, strict=False).unexpected_keys:
        raise FedgenError(f"The site's model has no place for the weights {unknown[0]!r}.")
    return model.to(site.device).eval()
