"""Scores from pixels alone. They need no judge, so sites with their own files compute them too."""

from typing import TYPE_CHECKING, Annotated, Any, cast

import numpy as np
import torch
from pydantic import Field, TypeAdapter
from torch import Tensor

from fedgen.federation.rounds import model_request
from fedgen.federation.sites import Client
from fedgen.federation.wire import Payload
from fedgen.metrics.images import pixel_emd
from fedgen.metrics.memorisation import memorisation
from fedgen.models.base import ImageGenerator
from fedgen.models.spec import ModelSpec
from fedgen.schema.examples import Examples
from fedgen.scoring.evaluator import Evaluator

if TYPE_CHECKING:
    from fedgen.apps.site import Site

_SAMPLES = 1000
_MAX_REFERENCES = 10_000
_MAX_REFERENCE_BYTES = 200_000_000
_AT_SITES = ("emd", "nearest_train", "nearest_holdout", "nearer_train")
_SCORES = TypeAdapter(dict[str, Annotated[float, Field(ge=0, le=2)]])


def emd(generator: ImageGenerator, unseen: Examples) -> float:
    """Each real image is paired with a generated one of its class."""
    real = unseen.batch(torch.randperm(len(unseen))[:_SAMPLES], torch.device("cpu"))
    return pixel_emd(real.features, generator.images(real.labels))


def references(seen: Examples, unseen: Examples) -> tuple[Tensor, Tensor]:
    """As many training images as held-out ones, so that neither is nearer by numbers alone."""
    fitting = _MAX_REFERENCE_BYTES // seen.features[0].numel()
    size = min(len(seen), len(unseen), _MAX_REFERENCES, fitting)
    first, second = (
        real.features[real.rows[torch.randperm(len(real))[:size]]] for real in (seen, unseen)
    )
    return first, second


def score_at_site(site: "Site") -> dict[str, Any]:
    """A mean over a few images would describe them, and no privacy budget pays for a score."""
    holdout, settings = site.holdout.labelled(), site.settings
    if len(holdout) < settings.data.min_count or settings.privacy.name != "none":
        return {}
    generator = cast(ImageGenerator, site.model())
    scores = memorisation(generator.draw(_SAMPLES).features, *references(site.train, holdout))
    return scores | ({"emd": emd(generator, holdout)} if generator.labelled else {})


def ask_sites(generator: ImageGenerator, evaluator: Evaluator) -> dict[str, float]:
    """The sites' scores, weighted by the sizes of their holdouts."""
    if evaluator.split is not None or not evaluator.holders:
        return {}

    def read(client: Client, reply: Payload) -> dict[str, float]:
        return _SCORES.validate_python(reply.fields)

    request = model_request(ModelSpec.of(evaluator.settings.stage("generator")), generator)
    answers = evaluator.sites.ask("evaluate.generator", request, read, clients=evaluator.holders)
    means = {}
    for name in _AT_SITES:
        if clients := [client for client, scores in answers.items() if name in scores]:
            values = [answers[client][name] for client in clients]
            means[name] = float(np.average(values, weights=[c.holdout_rows for c in clients]))
    return means
