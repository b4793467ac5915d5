"""Who is asked in each round, and what a run that ends well must still own up to."""

from collections import Counter
from typing import Any

from fedgen.compute import generator_for
from fedgen.config.settings import ROLES
from fedgen.coordinator.run import Run
from fedgen.protocol.messages import Client

_SITES_NAMED = 5
# Training has diverged if its last loss is this many times its first.
_DIVERGED = 100


def sampled_clients(run: Run, role: str, number: int) -> list[Client]:
    clients = run.federation.clients
    count = max(1, round(len(clients) * run.settings.stage(role).fraction))
    rng = generator_for(run.settings.seed, role, number, "sample")
    return [clients[i] for i in sorted(rng.choice(len(clients), count, replace=False))]


def attendance(run: Run) -> tuple[Counter[tuple[str, str]], Counter[tuple[str, str]]]:
    """By client's name and model, the rounds that it was asked for and those that it missed."""
    asked, missed = Counter[tuple[str, str]](), Counter[tuple[str, str]]()
    for line in _rounds(run):
        role = line["stage"]
        asked.update((client.name, role) for client in sampled_clients(run, role, line["round"]))
        missed.update((name, role) for name in line.get("missed", {}))
    return asked, missed


def _rounds(run: Run) -> list[dict[str, Any]]:
    return [line for line in run.folder.history() if line["stage"] in ROLES]


def shortfalls(run: Run) -> dict[str, Any]:
    """Metrics that only a run with absent sites, undone rounds or a diverged model has."""
    (asked, missed), rounds = attendance(run), _rounds(run)
    metrics: dict[str, Any] = {}
    if absent := [key for key, count in missed.items() if 2 * count > asked[key]]:
        named = "; ".join(
            f"{name} failed in {missed[name, role]} of {asked[name, role]} {role} rounds"
            for name, role in absent[:_SITES_NAMED]
        )
        others = "; and others" if absent[_SITES_NAMED:] else ""
        metrics["run.absent_sites"] = len({name for name, _ in absent})
        metrics["run.absent_sites.reason"] = (
            f"The model has learned little or nothing from some sites: {named}{others}."
        )
    if undone := [f"{line['stage']} round {line['round']}" for line in rounds if "undone" in line]:
        metrics["run.undone_rounds"] = len(undone)
        metrics["run.undone_rounds.reason"] = f"These blew up and were undone: {', '.join(undone)}."
    if diverged := [role for role in ROLES if _has_diverged(role, rounds)]:
        metrics["run.diverged_models"] = len(diverged)
        metrics["run.diverged_models.reason"] = (
            f"Do not use the {' or the '.join(diverged)} model: its training loss grew over "
            f"{_DIVERGED} times. Check the sites, or lower the learning rate."
        )
    return metrics


def _has_diverged(role: str, rounds: list[dict[str, Any]]) -> bool:
    """Each round may pass the screen, and the model still drift away."""
    losses = [line["loss"] for line in rounds if line["stage"] == role and line.get("loss")]
    return bool(losses) and losses[-1] > _DIVERGED * max(1, abs(losses[0]))
