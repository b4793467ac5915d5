"""One round of training at a site."""

import math
from collections.abc import Collection
from dataclasses import replace
from typing import Annotated, ClassVar, Literal, Self

import torch
from pydantic import NonNegativeInt, PositiveInt

from fedgen.compute import seeded
from fedgen.config.settings import Portion, StageSettings
from fedgen.learning.attacks import poison
from fedgen.learning.model import Model
from fedgen.learning.pace import length
from fedgen.learning.screen import blown_up, outgrown
from fedgen.learning.spec import ModelSpec
from fedgen.learning.strategies.fedprox import Proximal
from fedgen.learning.strategy import LocalRule, SiteUpdate, Strategy
from fedgen.learning.training import Plan, train
from fedgen.progress import log
from fedgen.protocol.guards import Exact, OwnLimit
from fedgen.protocol.messages import BadReply, Client, Reply
from fedgen.registry import STRATEGIES
from fedgen.site.model_query import ModelQuery, build_model
from fedgen.site.replay import batch_preparation, fill_replay_pool
from fedgen.site.site import Site
from fedgen.tensors import Tensors, count_tensors, of_parts, on_device, prefixed, under

CONTROL_VARIATES = "change in control variates"

_TRAINED = OwnLimit("steps on many rows, by the policy's terms of training")


class Update(Reply):
    # For each part of the model that the site trained, its rows and its new weights, or what the
    # strategy's `LocalRule` sends in place of them.
    rows: Annotated[Tensors, _TRAINED]
    model: Annotated[Tensors, _TRAINED]
    # What the strategy's `LocalRule` returned, and the losses. Both are multiplied by the rows.
    extra: Annotated[Tensors, _TRAINED] = {}
    losses: Annotated[Tensors, _TRAINED] = {}
    # The logarithms of `lengths`, times the rows. They let the screen judge a secure total.
    log_lengths: Annotated[Tensors, Exact()] = {}

    @classmethod
    def zero(cls, model: Model, strategy: Strategy) -> Self:
        parts = model.parts()
        objectives = [objective for part in parts.values() for objective in part.objectives()]
        return cls(
            rows=count_tensors(dict.fromkeys(parts, 0)),
            model=strategy.zero_sent(),
            extra=strategy.zero_extra(),
            losses={o.name: torch.zeros((), dtype=torch.float64) for o in objectives},
            log_lengths={
                what: torch.zeros((), dtype=torch.float64) for what in (*parts, CONTROL_VARIATES)
            },
        )

    @property
    def all_rows(self) -> int:
        return sum(map(int, self.rows.values()))

    def mean_weights(self) -> dict[str, int]:
        return {
            f"model.{name}": rows
            for part, rows in zip(self.rows, map(int, self.rows.values()), strict=True)
            for name in of_parts([part], self.model)
        }

    def trained_weights(self) -> Tensors:
        return of_parts((part for part, rows in self.rows.items() if rows), self.model)

    def too_large(self, before: Tensors, limits: dict[str, float]) -> str | None:
        """Why training cannot have made this update from the weights `before`, if it cannot."""
        after = self.trained_weights()
        extra = {name: value / self.all_rows for name, value in self.extra.items()}
        return outgrown(before, after, limits) or blown_up(before, after) or blown_up({}, extra)

    def lengths(self, before: Tensors, names: Collection[str]) -> dict[str, tuple[float, int]]:
        """Of each part's change in the parameters `names`, and of `extra`, with their rows."""
        lengths = {
            part: (length(of_parts([part], self.model), names, before), int(rows))
            for part, rows in self.rows.items()
            if rows
        }
        if self.extra:
            lengths[CONTROL_VARIATES] = (length(self.extra, names) / self.all_rows, self.all_rows)
        return lengths

    def with_log_lengths(self, before: Tensors, names: Collection[str]) -> Self:
        logs = {
            what: torch.tensor(rows * math.log(size), dtype=torch.float64)
            for what, (size, rows) in self.lengths(before, names).items()
        }
        return self.model_copy(update={"log_lengths": logs})

    def by_part(self, site: str) -> dict[str, SiteUpdate]:
        loss = sum(self.mean_losses().values())
        return {
            part: SiteUpdate(site, of_parts([part], self.model), int(rows), loss)
            for part, rows in self.rows.items()
        }

    def mean_losses(self) -> dict[str, float]:
        """Empty if the sites keep their losses to themselves, and send zeros."""
        if not any(self.losses.values()):
            return {}
        return {name: float(loss) / self.all_rows for name, loss in self.losses.items()}


class Train(ModelQuery[Update]):
    purpose = None
    per_site_fields: ClassVar[frozenset[str]] = frozenset(
        {"accepted", "generator_spec", "generator", "limits"}
    )

    stage: Literal["generator", "downstream"]
    round: PositiveInt
    # The last round whose reply the coordinator used. The site goes on from its state then.
    accepted: NonNegativeInt = 0
    # By part, what the local epochs are multiplied by where sites take turns.
    repeats: dict[str, PositiveInt] = {}
    # The share of its steps that a site takes.
    share: Portion = 1.0
    # From the strategy, for its `LocalRule`.
    shared: Tensors = {}
    # The tensors of a reply's `model`, where they are not the weights.
    reply_names: tuple[str, ...] | None = None
    # The generator whose samples a classifier replays. It is sent until the site has answered.
    generator_spec: ModelSpec | None = None
    generator: Tensors = {}
    # How much each parameter may grow. None turns the screen off.
    limits: dict[str, float] | None = None

    def ledger_entry(self) -> str:
        return f"train-{self.stage}-{self.round}"

    def occasion(self) -> str:
        return self.ledger_entry()

    def for_parts(self, parts: Collection[str]) -> Self:
        return super().for_parts(parts).model_copy(update={"shared": of_parts(parts, self.shared)})

    def check(self, reply: Update, client: Client) -> None:
        if not reply.rows or not all(0 < rows <= client.rows for rows in reply.rows.values()):
            raise BadReply("no examples, or more than the client has")
        expected = {n for n in self.reply_names or self.model if n.startswith(tuple(reply.rows))}
        if odd := reply.model.keys() ^ expected:
            raise BadReply(f"missing or unknown tensor {min(odd)}")
        if self.limits is not None and (fault := reply.too_large(self.model, self.limits)):
            raise BadReply(f"{fault}. A lower learning rate may cure it; screen=false accepts it")

    def answer(self, site: Site) -> Update:
        stage, model = site.settings.stage(self.stage), self.build(site)
        terms = site.policy.training_terms(self.stage, len(model.parts()))
        kept = terms.kept_state(site.store, self.stage, self.accepted)
        rule = self._started_rule(stage, model, under("rule.", kept))
        terms.check_rule(rule)
        if self.generator_spec is not None:
            fill_replay_pool(site, build_model(site, self.generator_spec, self.generator))
        rates = stage.learning_rates(self.round)
        plan = Plan.of(stage, stage.local_epochs or 1, rates)
        plan, prepare = batch_preparation(site, stage, rule.plan(plan))

        rows, losses, moments = dict[str, int](), dict[str, float](), under("optimizer.", kept)
        fewest = min(terms.fewest_examples, len(site.train))
        for prefix, part in self.sent_parts(model).items():
            examples = model.examples_for(prefix, site.train)
            if len(examples) < fewest or not terms.descent.steps(examples, plan):
                continue
            part.fewest_rows = max(Model.fewest_rows, site.policy.min_count)
            with seeded(terms.seed, self.stage, self.round, site.index, prefix):
                outcome = train(
                    part,
                    examples,
                    self._plan_for(prefix, part, plan, len(examples)),
                    prepare=prepare,
                    correct=rule.correct,
                    change_loss=rule.loss if rule.changes_loss() else None,
                    optimizer_state=under(prefix, moments),
                    descent=terms.descent,
                )
            rows[prefix] = terms.public_rows or len(examples)
            if stage.keep_optimizer:
                moments |= prefixed(prefix, outcome.optimizer_state)
            for name, loss in outcome.losses.items():
                losses[name] = losses.get(name, 0.0) + loss * rows[prefix]

        extra = on_device(rule.finish(), "cpu")
        if site.is_attacker:
            key = (site.settings.seed, self.stage, self.round, site.index)
            poison(model, self.model, site.settings.attack, *key)
        sent = on_device(rule.send(of_parts(rows, model.state_dict())), "cpu")
        terms.check_rule(rule)
        if state := prefixed("optimizer.", moments) | prefixed("rule.", rule.memory):
            if self.accepted and not kept:
                log.warning(
                    "%s has lost its state of round %d, and starts afresh.",
                    *(site.name, self.accepted),
                )
            site.store.save(self.stage, state, self.round, keep=self.accepted)
        update = Update(
            rows=count_tensors(rows),
            model=of_parts(rows, sent),
            extra={name: sum(rows.values()) * value for name, value in extra.items()},
            losses={name: torch.tensor(loss, dtype=torch.float64) for name, loss in losses.items()},
        )
        if self.limits is None:
            return update
        return update.with_log_lengths(self.model, dict(model.named_parameters()))

    def _started_rule(self, stage: StageSettings, model: Model, memory: Tensors) -> LocalRule:
        """A site never follows an import path. Of Flower's strategies, only FedProx has a rule."""
        settings = stage.strategy
        shared, memory = on_device(self.shared, model.device), on_device(memory, model.device)
        if settings.is_flowers:
            kind = Proximal if "proximal_mu" in (settings.model_extra or {}) else LocalRule
            return kind(settings, model, shared, memory)
        strategy = STRATEGIES.find(settings.name)
        rule = strategy.local_rule(settings, model, shared, memory)
        rule.options = strategy.read_options(stage)
        rule.start(model)
        return rule

    def _plan_for(self, prefix: str, part: Model, plan: Plan, rows: int) -> Plan:
        plan = replace(plan, epochs=plan.epochs * self.repeats.get(prefix, 1))
        if self.share == 1:
            return plan
        read = plan.epochs * max(self.share * rows, part.fewest_rows)
        epoch = part.epoch_size(rows)
        smallest_batch = epoch // math.ceil(epoch / plan.batch_size)
        steps = math.ceil(read / smallest_batch)
        return replace(plan, max_steps=min(steps, plan.max_steps or steps))


QUERY = Train
