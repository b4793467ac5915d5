"""Simulated bad clients, to compare robust strategies on."""

from dataclasses import replace

import torch

from fedgen.compute import generator_for, seeded
from fedgen.config.settings import AttackSettings, Settings
from fedgen.learning.examples import Examples
from fedgen.learning.model import Model
from fedgen.tensors import Tensors


def bad_count(share: float, clients: int) -> int:
    """A share above 0 gives at least one."""
    return max(1, round(share * clients)) if share else 0


def attackers(settings: Settings) -> set[int]:
    """The same clients for every attack and strategy."""
    attack, clients = settings.attack, settings.partition.num_clients or 1
    if attack.name == "none" or not attack.share:
        return set()
    order = generator_for(settings.seed, "attackers").permutation(clients)
    return set(order[: bad_count(attack.share, clients)].tolist())


def with_flipped_labels(examples: Examples, classes: int) -> Examples:
    """Class c becomes classes - 1 - c. An unknown label stays unknown."""
    labels = examples.labels
    return replace(examples, labels=torch.where(labels < 0, labels, max(classes, 1) - 1 - labels))


@torch.no_grad()
def poison(model: Model, before: Tensors, attack: AttackSettings, *key: int | str) -> None:
    """Spoil the parameters that were trained from `before`. `key` seeds the noise."""
    with seeded(*key, "attack"):
        for name, parameter in model.named_parameters():
            if name not in before:
                continue
            start = before[name].to(parameter.device)
            if attack.name == "scale":
                parameter.copy_(start + attack.factor * (parameter - start))
            elif attack.name == "noise":
                parameter.copy_(start + attack.deviation * torch.randn_like(start))
