"""The rounds of a generator that is fitted to noisy sums."""

import time

import torch

from fedgen.compute import seeded
from fedgen.coordinator.run import Run
from fedgen.learning.from_sums import FittedToSums, Measurement
from fedgen.privacy.budget import generator_share, noise_in_total, share_of
from fedgen.progress import stage, track
from fedgen.runs.checkpoint import Checkpoint
from fedgen.site.queries.noisy_sums import NoisySums, Sums
from fedgen.tensors import Tensors, prefixed, under


def measure_and_fit(run: Run, generator: FittedToSums) -> None:
    """A site answers each round once, so a question is in the checkpoint before it is asked."""
    checkpoint = run.checkpoint_of("generator")
    kept = dict(checkpoint.strategy) if checkpoint else {"shares": _shares(run, generator)}
    finished = checkpoint.round if checkpoint else 0
    measurements: list[Measurement] = []
    for number, share in enumerate(track(kept["shares"].tolist(), "generator"), start=1):
        started = time.monotonic()
        deviation = noise_in_total(share, run.settings, len(run.federation.clients))
        if not (question := under(f"{number}.question.", kept)):
            with seeded(run.settings.seed, "generator", number):
                question = generator.ask(measurements, deviation)
            kept |= prefixed(f"{number}.question.", question)
        if number > finished:
            _save_checkpoint(run, number - 1, kept)
            with seeded():
                zero = Sums(sums=generator.measure(generator.no_examples(), number - 1, question))
            query = NoisySums(round=number, share=share, question=question)
            total = run.federation.total(query, zero, everyone=True)
            kept |= prefixed(f"{number}.sums.", total.sum.sums)
            line = {"stage": "generator", "round": number, "clients": len(total.by_client)}
            run.folder.append_history(line | {"seconds": round(time.monotonic() - started, 3)})
            _save_checkpoint(run, number, kept)
        measurements.append(Measurement(question, under(f"{number}.sums.", kept), deviation))
    with stage("Fitting the generator"), seeded(run.settings.seed, "generator", "fit"):
        generator.fit(measurements)


def _shares(run: Run, generator: FittedToSums) -> torch.Tensor:
    """Of a site's whole budget, for each round."""
    settings = run.settings
    left = generator_share(settings) - share_of(
        max(run.federation.epsilon_spent()), settings.privacy
    )
    portions = generator.portions(settings.stage("generator").rounds)
    return left * torch.tensor(portions, dtype=torch.float64) / sum(portions)


def _save_checkpoint(run: Run, finished: int, kept: Tensors) -> None:
    checkpoint = Checkpoint(
        "generator",
        finished,
        model={},
        strategy={name: tensor.clone() for name, tensor in kept.items()},
        schema=run.schema.model_dump(mode="json"),
        traffic=run.transport.traffic,
        accepted=[finished] * len(run.federation.clients),
        epsilon_spent=run.federation.epsilon_spent(),
        warnings=run.warnings.by_kind,
    )
    run.folder.save_checkpoint(checkpoint)
