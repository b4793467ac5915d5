"""What `privacy=dp` changes in the other settings, and what it refuses."""

from collections.abc import Iterator
from functools import cache
from typing import Any

import yaml

from fedgen.config.location import CONF
from fedgen.config.settings import ROLES, Settings
from fedgen.config.tree import has_people
from fedgen.errors import FedgenError


@cache
def _recipes() -> dict[str, Any]:
    return yaml.safe_load((CONF / "privacy" / "_recipes.yaml").read_bytes())


def covered_models() -> list[str]:
    return [*_recipes()["fitted_to_sums"], *models_for_dp_sgd()]


def models_for_dp_sgd() -> list[str]:
    others = ("any_generator", "any_downstream", "fitted_to_sums")
    return [name for name in _recipes() if name not in others and not is_fitted_to_sums(name)]


def is_fitted_to_sums(model: str) -> bool:
    return model in _recipes()["fitted_to_sums"]


def private_choices(tree: dict[str, Any]) -> dict[str, str]:
    """The groups' defaults that privacy changes."""
    if tree["privacy"]["name"] != "dp":
        return {}
    return {"generator": "class_gaussian" if tree["data"]["modality"] == "images" else "marginals"}


def private_defaults(tree: dict[str, Any]) -> dict[str, Any]:
    """Returns values by dotted key."""
    defaults: dict[str, Any] = {}
    if tree["partition"]["name"] == "files" or has_people(tree["data"]):
        defaults["data.holdout"] = 0.0
    for role in ROLES:
        if is_fitted_to_sums(tree[role]["name"]):
            defaults |= _recipes().get(tree[role]["name"], {})
        elif tree[role]["name"] != "none":
            defaults |= _recipes()[f"any_{role}"] | _recipes().get(tree[role]["name"], {})
    return defaults


def check_privacy(settings: Settings) -> None:
    if settings.is_private:
        if problems := list(_problems(settings)):
            raise FedgenError("\n".join(f"privacy=dp cannot cover {text}" for text in problems))
    elif settings.generator and settings.generator.name == "marginals":
        raise FedgenError("generator=marginals is fitted to noisy counts, so it needs privacy=dp.")


def keys_ignored_by_privacy(settings: Settings) -> tuple[str, ...]:
    return ("generator.batch_size",) if settings.is_private else ()


def _problems(settings: Settings) -> Iterator[str]:
    if settings.device == "mps":
        yield "device=mps, which has no float64."
    if settings.data.modality == "related" and settings.evaluation.every:
        yield "evaluation.every: the scores of people come from exact sums."
    if settings.partition.name == "files" and settings.data.holdout:
        yield "data.holdout: its scores would leave the sites uncharged. Use data.test_path."
    if settings.evaluation.analyses:
        yield "evaluation.analyses, which take exact sums."
    is_shared = settings.privacy.noise == "shared"
    if is_shared and settings.aggregation == "plain":
        yield "privacy.noise=shared with aggregation=plain: a site's part alone hides too little."
    for role in ROLES:
        if (stage := getattr(settings, role)) is None:
            continue
        if stage.name not in covered_models():
            yield (
                f"{role}={stage.name}. It needs a gradient for each record, which batch norm and "
                f"a GAN's two losses do not give. It covers: {', '.join(covered_models())}."
            )
        if stage.load is not None:
            yield f"{role}.load: what that model took from the rows is not in this run's budget."
        if stage.rows_per_round is not None:
            yield f"{role}.rows_per_round: privacy.sample_rate sets the rows of each step."
        if stage.name == "autoregressive" and stage.model.get("depth"):
            yield f"{role}.model.depth: its layers give no gradient for each record. Set 0."
        if stage.model.get("prior_components"):
            yield f"{role}.model.prior_components: the prior is fitted from exact sums. Set 0."
        takes_steps = stage.rounds and not is_fitted_to_sums(stage.name)
        if takes_steps and stage.strategy.name == "scaffold":
            yield f"{role}.strategy.name=scaffold: a site keeps no state between rounds."
        if stage.keep_optimizer:
            yield f"{role}.keep_optimizer: a site keeps no state between rounds. Set false."
        if is_shared and takes_steps and stage.strategy.name != "fedsgd":
            yield (
                f"{role}.strategy.name={stage.strategy.name} with privacy.noise=shared: each "
                "of a site's own steps needs the full noise. Use fedsgd."
            )
    generator, downstream = settings.generator, settings.downstream
    if generator and generator.skew_remedy != "none":
        yield f"generator.skew_remedy={generator.skew_remedy}: it reads rows uncharged. Set none."
    if downstream and downstream.refit_head:
        yield "downstream.refit_head: the head is fitted from exact sums. Set false."
    if downstream and downstream.synthetic == "replay":
        yield "downstream.synthetic=replay: a record would count twice in a batch. Use pretrain."
