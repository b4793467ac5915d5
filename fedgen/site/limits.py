"""The limits that a real site sets on every query, so that none costs or singles out too much."""

import json
import signal
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from filelock import FileLock
from torch import Tensor
from torch.nn.modules import module

from fedgen.config.settings import Settings
from fedgen.errors import Refusal
from fedgen.files import write_atomically
from fedgen.protocol.messages import Query
from fedgen.protocol.secure_total import MIN_SITES
from fedgen.site.operator import Operator
from fedgen.site.queries.classifier_scores import ClassifierScores
from fedgen.site.queries.train import Train
from fedgen.site.site import Site

HOLDOUT_FILE = "holdout.json"
_MAX_HOLDOUT = 0.5


def check_settings(operator: Operator, settings: Settings) -> None:
    name = operator.site_name
    if operator.data_kind != settings.data.name:
        raise Refusal(
            f"Site {name} serves data={operator.data_kind}, not data={settings.data.name}."
        )
    if (settings.data.modality == "images") == operator.data_kind.startswith("table"):
        raise Refusal(f"Site {name} serves no {settings.data.modality}.")
    if settings.aggregation != "secure" and not operator.allow_plain:
        raise Refusal(
            "This run has aggregation=plain, so the coordinator would read the replies of site "
            f"{name} by themselves. If the site agrees to that, start it with --allow-plain."
        )
    if settings.aggregation != "secure" and (operator.min_sites or 0) > MIN_SITES:
        raise Refusal(f"Site {name} has --min-sites, and joins only with aggregation=secure.")
    if operator.max_epsilon is not None and not settings.is_private:
        raise Refusal(f"Site {name} has --max-epsilon, and joins only with privacy=dp.")
    if settings.attack.name != "none":
        raise Refusal("A real site takes no part in a simulated attack.")
    insists_on_own_noise = operator.max_epsilon is not None and not operator.allow_shared_noise
    if insists_on_own_noise and settings.privacy.noise == "shared":
        raise Refusal(
            f"Site {name} has --max-epsilon without --allow-shared-noise, and joins only with "
            "privacy.noise=each."
        )
    if settings.is_private and settings.data.holdout:  # One row would redraw it.
        raise Refusal("Under privacy=dp a real site keeps no holdout.")
    if settings.data.holdout > _MAX_HOLDOUT:
        raise Refusal(f"A real site takes no data.holdout above {_MAX_HOLDOUT}.")


def check_query(operator: Operator, query: Query) -> None:
    if not query.is_analysis:
        return
    name = operator.site_name
    if operator.max_epsilon is not None:
        raise Refusal(f"Site {name} has --max-epsilon, and the sums of an analysis have no noise.")
    if not operator.allow_analyses:
        raise Refusal(f"Site {name} answers analyses only if it is started with --allow-analyses.")


def allowed_holdout(operator: Operator, rows: int, share: float, seed: int) -> tuple[float, int]:
    """The share and the seed to use. Sums over two splits that differ by a row would show that row.

    So the site keeps the seed of its first holdout, which makes each holdout a part of any larger
    one. A share within `min_count` rows of an earlier share, or of none, is replaced by that.
    """
    path = operator.state_dir / HOLDOUT_FILE
    with FileLock(path.with_suffix(".lock")):
        used: dict[str, Any] = {"seed": seed, "shares": [0.0]}
        if path.exists():
            used = json.loads(path.read_bytes())
        gap, nearest = min((abs(int(rows * s) - int(rows * share)), s) for s in used["shares"])
        if gap < operator.min_count:
            return nearest, used["seed"]
        write_atomically(path, json.dumps(used | {"shares": [*used["shares"], share]}))
        return share, used["seed"]


def check_enough_rows(query: Query, site: Site, operator: Operator) -> None:
    """A schema or a batch size can narrow a sum down to a few of the site's rows."""
    # Noise covers any choice of rows, and a refusal that depended on them would not be noisy.
    if site.settings.is_private or not isinstance(query, Train | ClassifierScores):
        return
    floor = min(operator.min_count, len(site.rows.train))
    if isinstance(query, ClassifierScores):
        if not site.policy.is_secure and 0 < len(site.holdout.labelled()) < floor:
            raise Refusal("The holdout has fewer labelled rows than this site's --min-count.")
        return
    stage = site.settings.stage(query.stage)
    steps = 1 if stage.strategy.name == "fedsgd" else getattr(stage, "replay_steps", None)
    if steps and steps * stage.batch_size < floor:
        raise Refusal(
            f"A round would use fewer rows than this site's --min-count of {operator.min_count}. "
            f"Raise {query.stage}.batch_size."
        )


@contextmanager
def size_limit(operator: Operator) -> Iterator[None]:
    """Counts the weights of the models that the block builds, as each layer is made."""
    count = 0

    def add(_module: Any, _name: str, tensor: Tensor | None) -> None:
        nonlocal count
        count += 0 if tensor is None else tensor.numel()
        if count > operator.max_parameters:
            raise Refusal(
                f"The model is larger than this site's --max-parameters {operator.max_parameters}."
            )

    with (
        module.register_module_parameter_registration_hook(add),
        module.register_module_buffer_registration_hook(add),
    ):
        yield


@contextmanager
def time_limit(operator: Operator) -> Iterator[None]:
    def stop(*_: Any) -> None:
        raise Refusal(
            f"The work took longer than this site's --max-minutes {operator.max_minutes:g}."
        )

    before = signal.signal(signal.SIGALRM, stop)
    # It repeats, since a score that fails is caught and the next one begun.
    signal.setitimer(signal.ITIMER_REAL, operator.max_minutes * 60, 1)
    try:
        yield
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)
        signal.signal(signal.SIGALRM, before)
