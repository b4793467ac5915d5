"""Holds each round to the pace of the rounds before it."""

from fedgen.config.settings import Settings
from fedgen.learning.model import Model
from fedgen.learning.pace import is_lopsided, is_record, is_sudden, length
from fedgen.protocol.aggregator import Total
from fedgen.site.queries.train import CONTROL_VARIATES, Update
from fedgen.tensors import Tensors

# A change of less than this share of the weights' length does no harm, and may be rounding.
_HARMLESS = 0.01
_TIMES_HIGHEST_GRADIENT = 100


class PaceCheck:
    """A round's pace is the length of its change, for a learning rate of 1."""

    def __init__(self, settings: Settings, role: str, model: Model) -> None:
        self._stage = stage = settings.stage(role)
        self._names = {name for name, _ in model.named_parameters()}
        self._began_trained = bool(stage.load) or getattr(stage, "synthetic", "none") != "none"
        # By what is measured, in each round that was kept. A checkpoint holds them.
        self.earlier: dict[str, list[float]] = {}

    def fault(
        self, number: int, before: Tensors, total: Total[Update], *, has_newcomer: bool
    ) -> str | None:
        """Why the round must be undone. If it need not be, its pace is remembered."""
        stage, update = self._stage, total.sum
        rate = 1 if stage.strategy.sends_gradients else sum(stage.learning_rates(number)) / 2
        lengths = self._lengths(update, before)
        lopsided, size = self._lopsided(update, before), length(before, self._names)
        paces = lengths | {"change": lengths["change"] / rate}
        for what, pace in paces.items():
            share = lengths[what] / size
            if what == "change" and share < _HARMLESS:
                continue
            if not (earlier := self.earlier.get(what)):
                # A trained model may fit some sites already, which makes the others stand out.
                if what in lopsided and (share > 1 or not self._began_trained):
                    where = self._longest_at(total, before, what)
                    return f"its {what} is far longer than at most sites{where}"
            elif self._is_too_fast(pace, earlier, what in lopsided, has_newcomer):
                where = self._longest_at(total, before, what)
                return f"its {what} is {pace / earlier[-1]:.0f} times the last round's{where}"
        for what, pace in paces.items():
            self.earlier.setdefault(what, []).append(pace)
        return None

    def _is_too_fast(
        self, pace: float, earlier: list[float], lopsided: bool, has_newcomer: bool
    ) -> bool:
        if not is_sudden(pace, earlier):
            return False
        if has_newcomer:  # Earlier rounds say little about a site that has not trained before.
            return lopsided and is_record(pace, earlier)
        if self._stage.strategy.steps_by_soap:
            # After a long step all sites' gradients spike together, and SOAP's next step mends it.
            return lopsided or is_record(pace, earlier, times=_TIMES_HIGHEST_GRADIENT)
        return is_record(pace, earlier)

    def _lengths(self, update: Update, before: Tensors) -> dict[str, float]:
        lengths = {"change": length(update.trained_weights(), self._names, before)}
        if self._stage.strategy.name == "scaffold":
            lengths[CONTROL_VARIATES] = length(update.extra, self._names) / update.all_rows
        return lengths

    def _lopsided(self, total: Update, before: Tensors) -> set[str]:
        """Private sites do not tell their lengths."""
        return {
            what if what == CONTROL_VARIATES else "change"
            for what, (size, rows) in total.lengths(before, self._names).items()
            if total.log_lengths[what] and is_lopsided(size, float(total.log_lengths[what]) / rows)
        }

    def _longest_at(self, total: Total[Update], before: Tensors, what: str) -> str:
        """Secure aggregation hides the site."""
        by_site = {
            client.name: self._lengths(reply, before)[what]
            for client, reply in total.by_client.items()
            if reply.model
        }
        return f", and longest at {max(by_site, key=by_site.__getitem__)}" if by_site else ""
