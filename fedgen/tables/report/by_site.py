"""Scoring a table generator without pooling: each site scores it, and returns numbers only."""

from collections.abc import Mapping

from fedgen.errors import FedgenError
from fedgen.learning.model import Generator
from fedgen.learning.spec import ModelSpec
from fedgen.progress import log
from fedgen.protocol.messages import Client
from fedgen.scoring.evaluator import Evaluator
from fedgen.tables.score_queries.kept_scores import KeptScores
from fedgen.tables.score_queries.table_scores import COPIES, LEAK, SiteScores, TableScores
from fedgen.tables.scores.glossary import SCORES
from fedgen.tables.scores.suite import MAIN_KEYS, Scores, undefined, with_final

_UNDEFINED = "It is undefined at every site: it may need a target, more rows or related columns."
_TOO_FEW = "Too few sites could compute it, so it stays in their own scores.json."
_NO_HOLDOUT = (
    "No site returned scores. That takes a holdout, which needs 50 rows and privacy=none. "
    "Under aggregation=secure, three real sites need one."
)


def ask_sites(
    generator: Generator, evaluator: Evaluator
) -> tuple[Scores, dict[Client, SiteScores]]:
    """The mean of the sites' scores, and the scores of each site that tells its own."""
    if not (clients := evaluator.sites_with_holdout):
        return _means(SiteScores(), _NO_HOLDOUT), {}
    federation, spec = evaluator.federation, ModelSpec.of(evaluator.settings.stage("generator"))
    query = TableScores(spec=spec, model=generator.state_dict(), audits=len(clients))
    try:
        total = federation.total(dict.fromkeys(clients, query), SiteScores.zero())
        if federation.has_masks:
            holders = total.sum.weights
            keys = tuple(key for key, sites in holders.items() if sites >= federation.min_sites)
            queries = dict.fromkeys(total.by_client, KeptScores(keys=keys))
            total = federation.total(queries, SiteScores.zero(), everyone=True)
    except FedgenError as error:
        log.warning("The sites could not score the generator: %s", error)
        return _means(SiteScores(), str(error)), {}
    by_site = {client: scores for client, scores in total.by_client.items() if scores.shared}
    why_not = _TOO_FEW if federation.has_masks else _UNDEFINED
    return _means(total.sum, why_not if total.sum.mean_weights() else _NO_HOLDOUT), by_site


def _means(total: SiteScores, why_not: str) -> Scores:
    """A leak at any site is a leak, and the copies of all sites' rows add up."""
    scores: Scores = {}
    for key in SCORES:
        if total.weights.get(key) and key != "final":
            mean = float(total.means[key])
            special = {LEAK: int(mean > 0), COPIES: min(1.0, mean * int(total.weights[key]))}
            scores[key] = special.get(key, mean)
        elif key in MAIN_KEYS:
            scores |= undefined([key], why_not)
    return with_final(scores)


def flattened(by_site: Mapping[Client, SiteScores]) -> dict[str, float]:
    return {
        f"site.{client.name}.{model}.{key}": value
        for client, site_scores in by_site.items()
        for model, scores in (("shared", site_scores.shared), ("alone", site_scores.alone))
        for key, value in scores.items()
    }
