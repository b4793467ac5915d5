"""Scoring a table generator without pooling: each site scores it, and returns numbers only."""

import math
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any, cast

import numpy as np

from fedgen.data.tables import Table
from fedgen.errors import FedgenError
from fedgen.federation.rounds import model_request
from fedgen.federation.sites import Client
from fedgen.federation.wire import Payload
from fedgen.metrics.tables import Scores
from fedgen.metrics.tables.suite import MAIN_KEYS, undefined, with_final
from fedgen.models.base import Generator
from fedgen.models.spec import ModelSpec
from fedgen.progress import log
from fedgen.report.glossary_tables import SCORES
from fedgen.schema.tables.schema import TableSchema
from fedgen.scoring.evaluator import Evaluator
from fedgen.training import Plan, train

if TYPE_CHECKING:
    from fedgen.apps.site import Site

# For `shared` and for `alone`, the scores that a site could compute.
SiteScores = dict[str, dict[str, float]]

_MIN_STEPS, _MAX_STEPS = 200, 5_000
_UNDEFINED = "It is undefined at every site: it may need a target, more rows or related columns."
_NO_HOLDOUT = "No site returned scores. That takes a holdout, which needs 50 rows and privacy=none."


def ask_sites(generator: Generator, evaluator: Evaluator) -> tuple[dict[Client, SiteScores], str]:
    """The sites' scores, and the reason for any score that all of them lack."""
    if not (holders := evaluator.holders):
        return {}, _NO_HOLDOUT

    def read(client: Client, reply: Payload) -> SiteScores:
        models = ("shared", "alone") if reply.fields else ()
        return {model: numbers_only(dict(reply.fields[model])) for model in models}

    spec = ModelSpec.of(evaluator.settings.stage("generator"))
    request = model_request(spec, generator, audits=len(holders))
    try:
        answers = evaluator.sites.ask("evaluate.generator", request, read, clients=holders)
    except FedgenError as error:
        log.warning("The sites could not score the generator: %s", error)
        return {}, str(error)
    by_site = {client: scores for client, scores in answers.items() if scores}
    return by_site, _UNDEFINED if by_site else _NO_HOLDOUT


def numbers_only(scores: Mapping[str, Any]) -> dict[str, float]:
    """All that may leave a site, and all that the server takes from one."""
    return {
        key: round(value, 4)
        for key, value in scores.items()
        if key in SCORES and isinstance(value, int | float) and math.isfinite(value)
    }


def averaged(by_site: Mapping[Client, SiteScores], why_not: str) -> Scores:
    """The shared generator's scores, weighted by holdout size. A leak at any site is a leak."""
    scores: Scores = {}
    for key in SCORES:
        shared = {c: own["shared"][key] for c, own in by_site.items() if key in own["shared"]}
        values, weights = list(shared.values()), [client.holdout_rows for client in shared]
        if values and key != "final":
            is_flag = key == "membership_leak"
            scores[key] = max(values) if is_flag else float(np.average(values, weights=weights))
        elif key in MAIN_KEYS:
            scores |= undefined([key], why_not)
    return with_final(scores)


def flattened(by_site: Mapping[Client, SiteScores]) -> dict[str, float]:
    return {
        f"site.{client.name}.{model}.{key}": value
        for client, models in by_site.items()
        for model, scores in models.items()
        for key, value in scores.items()
    }


def train_alone(site: "Site", rows: Table) -> Generator:
    """What the site would have without the others: its own schema, and as many steps.

    Neither leaves the site, so no value is too rare for them.
    """
    stage, data = site.settings.stage("generator"), site.settings.data
    data = data.model_copy(update={"min_count": 1})
    with _without_notices():
        schema = TableSchema.agree(lambda q: {site.name: TableSchema.answer(q, rows, data)}, data)
    generator = cast(Generator, ModelSpec.of(stage).build(schema)).to(site.device)
    per_epoch = math.ceil(len(rows) / stage.batch_size)
    steps = min(max(stage.rounds * (stage.local_epochs or 1) * per_epoch, _MIN_STEPS), _MAX_STEPS)
    rates = (stage.learning_rates(1)[0], stage.learning_rates(stage.rounds)[1])
    plan = Plan(math.ceil(steps / per_epoch), stage.batch_size, rates, stage.optimizer)
    examples = schema.encode(rows)
    train(generator, examples, plan)
    for step in range(generator.refit_steps()):
        generator.refit(generator.sums(examples, step, data.min_count), step)
    return generator


@contextmanager
def _without_notices() -> Iterator[None]:
    """They were given when the sites agreed on the columns."""

    def nothing(record: object) -> bool:
        return False

    log.addFilter(nothing)
    try:
        yield
    finally:
        log.removeFilter(nothing)
