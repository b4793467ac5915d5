"""The one round loop, and the closed-form refit that may follow it."""

import copy
import math
import time
from collections.abc import Callable

from fedgen.compute import seeded
from fedgen.coordinator.attendance import sampled_clients
from fedgen.coordinator.pace import PaceCheck
from fedgen.coordinator.run import Run
from fedgen.coordinator.strategies import strategy_type
from fedgen.coordinator.turns import Turn, Turns
from fedgen.errors import FedgenError
from fedgen.learning.model import Generator, Model
from fedgen.learning.screen import Screen, blown_up
from fedgen.learning.strategy import RoundTotal, ServerState, SiteUpdate, mistake_in
from fedgen.progress import log, track
from fedgen.protocol.messages import Client
from fedgen.runs.checkpoint import Checkpoint
from fedgen.site.queries.refit_sums import ModelSums, RefitSums
from fedgen.site.queries.train import Train, Update
from fedgen.tensors import Tensors, under

# From a round's number to figures for the history.
Score = Callable[[int], dict[str, float]]
# So many undone rounds in a row stop the run.
_MAX_UNDONE = 3
# The rounds that the log tells of, after the first. The run's history has them all.
_LINES_A_STAGE = 4


class FederatedTraining:
    """Trains one of a run's models in place, across the sites."""

    def __init__(
        self, run: Run, role: str, model: Model, generator: Generator | None = None
    ) -> None:
        """`generator` gives a classifier's synthetic examples, to the strategy and for replay."""
        self._run, self._role, self._model = run, role, model
        self._federation, self._spec = run.federation, run.spec(role)
        self._settings = run.settings.stage(role)
        self._strategy = strategy_type(self._settings)(self._settings, model)
        self._strategy.generator = generator
        is_replayed = getattr(self._settings, "synthetic", None) == "replay"
        self._replayed = generator if is_replayed else None
        self._state = ServerState({k: v.cpu().clone() for k, v in model.state_dict().items()})
        self._screen = Screen(run.settings, role, model)
        self._pace = PaceCheck(run.settings, role, model)
        self._finished_rounds = self._undone_in_a_row = 0
        # By client, the last round whose reply was used.
        self._accepted = [0] * len(self._federation.clients)
        self._turns = Turns(run, role, model)
        # The parts of the model that a client has no rows for, as far as its replies have shown.
        self._lacking: dict[Client, set[str]] = {c: set() for c in self._federation.clients}
        self._has_generator: set[Client] = set()
        if checkpoint := run.checkpoint_of(role):
            self._load(checkpoint.model)
            self._state = ServerState(checkpoint.model, checkpoint.strategy)
            self._finished_rounds, self._accepted = checkpoint.round, checkpoint.accepted
            self._pace.earlier = checkpoint.paces

    def run_rounds(self, score: Score) -> None:
        role, rounds = self._role, self._settings.rounds
        zero = Update.zero(self._model, self._strategy)
        for number in track(range(self._finished_rounds + 1, rounds + 1), role):
            started = time.monotonic()
            figures, fault = self._train_round(number, zero)
            notes: dict[str, object] = {"missed": self._federation.missed}
            if fault:
                self._undo(number, fault)
                notes["undone"] = fault
            else:
                self._undone_in_a_row = 0
            figures |= scored(score, number)
            seconds = round(time.monotonic() - started, 3)
            line = {"stage": role, "round": number, **figures, "seconds": seconds, **notes}
            line |= self._run.transport.traffic
            self._run.folder.append_history(line)
            self._save_checkpoint(number)
            shown = ", ".join(f"{name} {value:.4g}" for name, value in figures.items())
            is_told = number in (1, rounds) or number % math.ceil(rounds / _LINES_A_STAGE) == 0
            tell = log.info if is_told else log.debug
            tell("%s round %d/%d: %s (%.1f s)", role, number, rounds, shown, seconds)
            self._run.watchers.round_ended(copy.deepcopy(line))

    def refit(self) -> None:
        """Fit the tensors that follow from sums over all rows, in one exchange a step."""
        model, device = self._model, self._model.device
        steps = max(part.refit_steps() for part in model.parts().values())
        for step in track(range(steps), "refitting"):
            query = RefitSums(spec=self._spec, model=model.state_dict(), step=step)
            # The earlier steps only prepare the last, which covers every row.
            clients = self._federation.clients
            turn = self._turns.turn(step, clients if step < steps - 1 else ())
            queries = {c: query.for_parts(self._parts_of(c, turn)) for c in clients}
            sums = self._federation.total(queries, ModelSums.zero(model, step)).sum.sums
            with seeded(self._run.settings.seed, self._role, "refit", step):
                for prefix, part in model.cpu().parts().items():
                    part.refit(under(prefix, sums), step)
            model.to(device)

    def _train_round(self, number: int, zero: Update) -> tuple[dict[str, float], str | None]:
        """The round's figures, and why it was undone, if it was."""
        clients = sampled_clients(self._run, self._role, number)
        turn = self._turns.turn(number, clients)
        queries = self._queries(number, clients, turn, zero.model)
        total = self._federation.total(queries, zero)
        # A client that failed may have lost its disk, so it gets the generator again.
        self._has_generator = (self._has_generator - queries.keys()) | total.by_client.keys()
        update, all_rows = total.sum, sum(client.rows for client in self._federation.clients)
        extra = {name: value / all_rows for name, value in update.extra.items()}
        single = _by_part(total.by_client) if self._strategy.needs_single_updates else {}
        state = self._step(RoundTotal(number, update.trained_weights(), extra, single))
        figures: dict[str, float] = {"clients": len(total.by_client)}
        fault = self._fault_of_total(update, list(total.by_client), number, turn)
        fault = fault or blown_up(self._state.weights, state.weights)
        if self._run.settings.screen and not fault:
            is_new = not all(self._accepted[client.index] for client in total.by_client)
            fault = self._pace.fault(number, self._state.weights, total, has_newcomer=is_new)
        if fault:
            return figures, fault

        self._state = state
        self._load(state.weights)
        for client, reply in total.by_client.items():
            self._accepted[client.index] = number
            # Secure aggregation hides a single reply's tensors, and with them its parts.
            if reply.rows:
                self._lacking[client] |= self._parts_of(client, turn) - reply.rows.keys()
        return figures | update.mean_losses(), None

    def _load(self, weights: Tensors) -> None:
        """On a GPU the strategy has its own copy of the model."""
        for model in {self._model, self._strategy.model}:
            model.load_state_dict(weights)

    def _step(self, total: RoundTotal) -> ServerState:
        """A plug-in may draw random numbers, and may return anything."""
        with seeded(self._run.settings.seed, self._role, total.number, "strategy"):
            state = self._strategy.step(self._state, total)
        if mistake := mistake_in(state, self._state.weights):
            raise FedgenError(f"step() of the strategy {self._settings.strategy.name} {mistake}.")
        # A checkpoint cannot hold one tensor under two names.
        return ServerState(state.weights, {k: v.detach().clone() for k, v in state.memory.items()})

    def _fault_of_total(
        self, total: Update, clients: list[Client], number: int, turn: Turn
    ) -> str | None:
        rows = [client.rows for client in clients]
        if not total.all_rows or not all(0 <= part <= sum(rows) for part in total.rows.values()):
            return "its weights do not match the rows that the sites said they have"
        # A mean of honest updates is within the limits of the largest site.
        limits = self._limits(number, max(rows), turn)
        return None if limits is None else total.too_large(self._state.weights, limits)

    def _limits(self, number: int, rows: int, turn: Turn) -> dict[str, float] | None:
        repeats = max(turn.repeats.values(), default=1)
        return self._screen.limits(number, rows, repeats) if self._run.settings.screen else None

    def _undo(self, number: int, fault: str) -> None:
        """The state is still that of the round before. The run stops if it cannot get anywhere."""
        what = f"Round {number} of the {self._role} model blew up: {fault}."
        self._undone_in_a_row += 1
        is_untrained = number == self._settings.rounds and not any(self._accepted)
        if is_untrained or self._undone_in_a_row == _MAX_UNDONE or not self._run.settings.screen:
            raise FedgenError(
                f"{what} The run stops at its last good round. "
                f"Check the sites, or lower {self._role}.learning_rate."
            )
        log.warning("%s It is undone.", what)

    def _queries(
        self, number: int, clients: list[Client], turn: Turn, sent: Tensors
    ) -> dict[Client, Train]:
        rows = sum(client.rows for client in clients)
        query = Train(
            spec=self._spec,
            model=self._state.weights,
            stage=self._spec.role,
            round=number,
            repeats=turn.repeats,
            share=min(1, (self._settings.rows_per_round or rows) / rows),
            shared=self._strategy.shared(self._state),
            reply_names=None if sent.keys() == self._state.weights.keys() else tuple(sent),
        )
        generator = self._replayed and {
            "generator_spec": self._run.spec("generator"),
            "generator": self._replayed.state_dict(),
        }
        queries = {}
        for client in clients:
            for_site: dict[str, object] = {
                "accepted": self._accepted[client.index],
                "limits": self._screen.for_site(self._limits(number, client.rows, turn)),
            }
            if generator and client not in self._has_generator:
                for_site |= generator
            queries[client] = query.for_parts(self._parts_of(client, turn)).model_copy(
                update=for_site
            )
        return queries

    def _parts_of(self, client: Client, turn: Turn) -> set[str]:
        return self._model.parts().keys() - self._lacking[client] - turn.resting.get(client, set())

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
            paces=self._pace.earlier,
            warnings=self._run.warnings.by_kind,
        )
        self._run.folder.save_checkpoint(checkpoint)


def _by_part(replies: dict[Client, Update]) -> dict[str, list[SiteUpdate]]:
    updates: dict[str, list[SiteUpdate]] = {}
    for client, reply in replies.items():
        for part, update in reply.by_part(client.name).items():
            updates.setdefault(part, []).append(update)
    return updates


def scored(score: Score, number: int) -> dict[str, float]:
    """A score that fails must not cost the round."""
    try:
        return score(number)
    except Exception as error:
        log.warning("Could not score round %d: %s", number, error)
        return {}
