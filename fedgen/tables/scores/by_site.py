"""Scoring a table generator without pooling: each site scores it, and returns numbers only."""

from collections.abc import Mapping

import numpy as np

from fedgen.errors import FedgenError
from fedgen.learning.model import Generator
from fedgen.learning.spec import ModelSpec
from fedgen.progress import log
from fedgen.protocol.messages import Client
from fedgen.scoring.evaluator import Evaluator
from fedgen.tables.queries.table_scores import SiteScores, TableScores
from fedgen.tables.scores.glossary import SCORES
from fedgen.tables.scores.suite import MAIN_KEYS, Scores, undefined, with_final

_UNDEFINED = "It is undefined at every site: it may need a target, more rows or related columns."
_NO_HOLDOUT = "No site returned scores. That takes a holdout, which needs 50 rows and privacy=none."


def ask_sites(generator: Generator, evaluator: Evaluator) -> tuple[dict[Client, SiteScores], str]:
    """The sites' scores, and the reason for any score that all of them lack."""
    if not (clients := evaluator.sites_with_holdout):
        return {}, _NO_HOLDOUT
    spec = ModelSpec.of(evaluator.settings.stage("generator"))
    query = TableScores(spec=spec, model=generator.state_dict(), audits=len(clients))
    try:
        answers = evaluator.federation.each(query, clients=clients)
    except FedgenError as error:
        log.warning("The sites could not score the generator: %s", error)
        return {}, str(error)
    by_site = {client: scores for client, scores in answers.items() if scores.shared}
    return by_site, _UNDEFINED if by_site else _NO_HOLDOUT


def averaged(by_site: Mapping[Client, SiteScores], why_not: str) -> Scores:
    """The shared generator's scores, weighted by holdout size. A leak at any site is a leak."""
    scores: Scores = {}
    for key in SCORES:
        shared = {c: own.shared[key] for c, own in by_site.items() if key in own.shared}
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
        for model, scores in models
        for key, value in scores.items()
    }
