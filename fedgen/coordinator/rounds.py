"""The one round loop, and the closed-form refit that may follow it."""

import time
from collections.abc import Callable

from fedgen.compute import generator_for, seeded
from fedgen.coordinator.run import Run
from fedgen.learning.model import Model
from fedgen.learning.strategy import RoundTotal, ServerState, strategy_type
from fedgen.progress import log, track
from fedgen.protocol.messages import Client
from fedgen.runs.checkpoint import Checkpoint
from fedgen.site.queries.refit_sums import ModelSums, RefitSums
from fedgen.site.queries.train import Train, Update
from fedgen.tensors import under

# From a round's number to figures for the history.
Score = Callable[[int], dict[str, float]]


class FederatedTraining:
    """Trains one of a run's models in place, across the sites."""

    def __init__(self, run: Run, role: str, model: Model, replayed: Model | None = None) -> None:
        """`replayed` is the generator whose samples the sites mix into their batches."""
        self._run, self._role, self._model, self._replayed = run, role, model, replayed
        self._federation, self._spec = run.federation, run.spec(role)
        self._settings = run.settings.stage(role)
        self._strategy = strategy_type(self._settings)(self._settings, model)
        self._state = ServerState({k: v.cpu().clone() for k, v in model.state_dict().items()})
        self._finished_rounds = 0
        # By client, the last round whose reply was used.
        self._accepted = [0] * len(self._federation.clients)
        # The parts of the model that a client has rows for, once a reply has shown them.
        self._parts_held: dict[Client, tuple[str, ...]] = {}
        self._has_generator: set[Client] = set()
        if checkpoint := run.checkpoint_of(role):
            model.load_state_dict(checkpoint.model)
            self._state = ServerState(checkpoint.model, checkpoint.strategy)
            self._finished_rounds, self._accepted = checkpoint.round, checkpoint.accepted

    def run_rounds(self, score: Score) -> None:
        role, rounds = self._role, self._settings.rounds
        zero = Update.zero(self._model, self._strategy)
        for number in track(range(self._finished_rounds + 1, rounds + 1), role):
            started = time.monotonic()
            figures = self._train_round(number, zero)
            missed = self._federation.missed
            figures |= scored(score, number)
            seconds = round(time.monotonic() - started, 3)
            self._run.folder.append_history(
                {"stage": role, "round": number, **figures, "seconds": seconds, "missed": missed}
            )
            self._save_checkpoint(number)
            shown = ", ".join(f"{name} {value:.4g}" for name, value in figures.items())
            log.info("%s round %d/%d: %s (%.1f s)", role, number, rounds, shown, seconds)

    def refit(self) -> None:
        """Fit the tensors that follow from sums over all rows, in one exchange a step."""
        model, device = self._model, self._model.device
        for step in range(max(part.refit_steps() for part in model.parts().values())):
            query = RefitSums(spec=self._spec, model=model.state_dict(), step=step)
            queries = {c: query.for_parts(self._parts_of(c)) for c in self._federation.clients}
            sums = self._federation.total(queries, ModelSums.zero(model, step)).sum.sums
            with seeded(self._run.settings.seed, self._role, "refit", step):
                for prefix, part in model.cpu().parts().items():
                    part.refit(under(prefix, sums), step)
            model.to(device)

    def _train_round(self, number: int, zero: Update) -> dict[str, float]:
        queries = self._queries(number)
        total = self._federation.total(queries, zero)
        # A client that failed may have lost its disk, so it gets the generator again.
        self._has_generator = (self._has_generator - queries.keys()) | total.by_client.keys()
        for client, reply in total.by_client.items():
            self._accepted[client.index] = number
            self._parts_held[client] = tuple(reply.rows)

        update, all_rows = total.sum, sum(client.rows for client in self._federation.clients)
        extra = {name: value / all_rows for name, value in update.extra.items()}
        round_total = RoundTotal(number, update.trained_weights(), extra)
        self._state = self._strategy.step(self._state, round_total)
        self._model.load_state_dict(self._state.weights)
        # Private sites do not release their losses.
        losses = update.mean_losses() if self._run.settings.privacy.name == "none" else {}
        return {"clients": len(total.by_client), **losses}

    def _queries(self, number: int) -> dict[Client, Train]:
        query = Train(
            spec=self._spec,
            model=self._state.weights,
            stage=self._spec.role,
            round=number,
            shared=self._strategy.shared(self._state),
        )
        generator = self._replayed and {
            "generator_spec": self._run.spec("generator"),
            "generator": self._replayed.state_dict(),
        }
        queries = {}
        for client in self._sample(number):
            own: dict[str, object] = {"accepted": self._accepted[client.index]}
            if generator and client not in self._has_generator:
                own |= generator
            queries[client] = query.for_parts(self._parts_of(client)).model_copy(update=own)
        return queries

    def _sample(self, number: int) -> list[Client]:
        clients = self._federation.clients
        count = max(1, round(len(clients) * self._settings.fraction))
        rng = generator_for(self._run.settings.seed, self._role, number, "sample")
        return [clients[i] for i in sorted(rng.choice(len(clients), count, replace=False))]

    def _parts_of(self, client: Client) -> tuple[str, ...]:
        return self._parts_held.get(client, ("",))

    def _save_checkpoint(self, number: int) -> None:
        checkpoint = Checkpoint(
            self._role,
            number,
            model=self._state.weights,
            strategy=self._state.memory,
            schema=self._model.schema.model_dump(mode="json"),
            traffic=self._run.transport.traffic,
            accepted=self._accepted,
            epsilon_spent=self._federation.epsilon_spent(),
        )
        self._run.folder.save_checkpoint(checkpoint)


def scored(score: Score, number: int) -> dict[str, float]:
    """A score that fails must not cost the round."""
    try:
        return score(number)
    except Exception as error:
        log.warning("Could not score round %d: %s", number, error)
        return {}
