"""The settings of a run. Their defaults live in `conf/`, or here where every choice shares one."""

import math
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any, Literal, TypeVar
from urllib.parse import urlsplit

from pydantic import (
    AfterValidator,
    BaseModel,
    ConfigDict,
    Field,
    NonNegativeFloat,
    NonNegativeInt,
    PositiveFloat,
    PositiveInt,
    ValidationError,
)

from fedgen.errors import FedgenError
from fedgen.registry import SOURCES

Modality = Literal["images", "tables", "related"]
# The two models of a run, in the order of their training.
ROLES = ("generator", "downstream")
# Absolute, because Ray workers and Flower's processes have other working directories.
AbsolutePath = Annotated[Path, AfterValidator(lambda path: path.expanduser().absolute())]
Share = Annotated[float, Field(ge=0, lt=1)]
Portion = Annotated[float, Field(gt=0, le=1)]


def _known_device(name: str) -> str:
    if not re.fullmatch(r"cpu|mps|cuda(:(0|[1-9][0-9]?))?", name):
        raise ValueError("use cpu, cuda, cuda:NUMBER or mps")
    return name


def _without_password(address: str) -> str:
    if urlsplit(address).password:
        raise ValueError("sites and reports would see its password. Use MLFLOW_TRACKING_URI")
    return address


class Section(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)


class OpenSection(Section):
    """Holds a plug-in's options too, which the plug-in's own `Options` class checks."""

    model_config = ConfigDict(extra="allow")

    def options(self, kind: type["SectionType"], prefix: str) -> "SectionType":
        shared = {key: value for key, value in self if key in kind.model_fields}
        return parse(kind, shared | (self.model_extra or {}), prefix)


class DataSettings(OpenSection):
    name: str
    modality: Modality
    root: AbsolutePath | None = None
    path: AbsolutePath | None = None
    test_path: AbsolutePath | None = None
    target: str | None = None
    columns: dict[str, dict[str, Any]] | None = None
    holdout: Share = 0.0
    validation: Share = 0.0
    min_count: PositiveInt = 5
    hide_tails: bool = True  # As in the stored runs that lack the key.
    rules: tuple[str, ...] | None = None
    find_rules: bool = False  # As in the stored runs that lack the key.
    person: str | None = None
    # A column, or for related tables one for each.
    order: str | dict[str, str] | None = None
    keys: dict[str, str | None] | None = None
    binarize: bool = False
    image_size: PositiveInt | None = None
    backbone: str | None = None

    @property
    def is_users_own(self) -> bool:
        own = self.name in ("table", "tables", "image_folder", "arrays")
        return own or (self.name not in SOURCES.built_in)


class PartitionSettings(OpenSection):
    name: str
    num_clients: PositiveInt | None = None
    alpha: PositiveFloat = 0.1
    by: str | None = None
    rotation: Annotated[float, Field(ge=0, le=360)] = 0.0
    noise: NonNegativeFloat = 0.0


class StrategySettings(OpenSection):
    name: str = "fedavg"
    mu: NonNegativeFloat = 0.01
    momentum: Share = 0.9
    learning_rate: PositiveFloat | None = None
    bad_share: Annotated[float, Field(ge=0, lt=0.5)] = 0.2

    @property
    def is_flowers(self) -> bool:
        """Whether `name` is an import path. Only the coordinator follows one."""
        return "." in self.name

    @property
    def sends_gradients(self) -> bool:
        """Whether the sites take no steps of their own."""
        return self.name in ("fedsgd", "soap")


class StageSettings(Section):
    """How one model is trained across the clients."""

    name: str
    model: dict[str, Any] = {}
    rounds: NonNegativeInt
    local_epochs: PositiveInt | None = None
    fraction: Portion = 1.0
    batch_size: PositiveInt
    optimizer: Literal["adam", "sgd"] = "adam"
    learning_rate: PositiveFloat
    momentum: Share = 0.0
    weight_decay: NonNegativeFloat = 0.0
    schedule: Literal["constant", "linear", "cosine"] = "constant"
    keep_optimizer: bool = False
    strategy: StrategySettings = StrategySettings()
    load: AbsolutePath | None = None

    def learning_rates(self, round_number: int) -> tuple[float, float]:
        """The rate at the start and at the end of a round."""
        if self.schedule == "constant":
            return self.learning_rate, self.learning_rate
        if self.schedule == "cosine":
            return self._cosine_rate(round_number - 1), self._cosine_rate(round_number)
        step = self.learning_rate / self.rounds
        left = self.rounds - round_number
        return step * (left + 1), step * left

    def _cosine_rate(self, finished_rounds: int) -> float:
        return self.learning_rate * (1 + math.cos(math.pi * finished_rounds / self.rounds)) / 2


class GeneratorSettings(StageSettings):
    rounds: PositiveInt
    skew_remedy: Literal["none", "class_experts"] = "none"


class DownstreamSettings(StageSettings):
    synthetic: Literal["none", "pretrain", "replay"]
    synthetic_size: PositiveInt | None = None
    pretrain_epochs: PositiveInt
    pretrain_scale: PositiveInt = 1
    replay_steps: PositiveInt | None = None
    noise: NonNegativeFloat = 0.0
    refit_head: bool = False


class EvaluationSettings(Section):
    generator: bool = True
    every: NonNegativeInt = 0
    samples: PositiveInt | None = None
    judge: Literal["none", "cnn", "resnet18", "resnet50"] = "none"


class RuntimeSettings(Section):
    name: Literal["local", "ray", "superlink"]
    threads: PositiveInt = 1
    quorum: Portion = 0.5
    timeout: PositiveFloat = 3600
    join_timeout: PositiveFloat = 60
    workers: PositiveInt | None = None
    address: str | None = None
    bundle: AbsolutePath | None = None


class PrivacySettings(Section):
    name: Literal["none", "dp"]
    epsilon: PositiveFloat | None = None
    delta: Annotated[float, Field(gt=0, lt=1)] | None = None
    sample_rate: Portion = 0.1
    generator_clip: PositiveFloat | None = 1.0  # None leaves it to the model.
    downstream_clip: PositiveFloat = 1.0

    @property
    def budget(self) -> tuple[float, float]:
        if self.epsilon is None or self.delta is None:
            raise FedgenError("privacy=dp needs privacy.epsilon and privacy.delta.")
        return self.epsilon, self.delta


class AttackSettings(Section):
    name: Literal["none", "label_flip", "scale", "noise"] = "none"
    share: Share = 0.2
    factor: float = -10.0
    deviation: PositiveFloat = 1.0


class TrackerSettings(Section):
    name: Literal["none", "tensorboard", "mlflow"] = "none"
    address: Annotated[str, AfterValidator(_without_password)] | None = None
    experiment: str = "fedgen"
    # Whether the local store lies in the folder above the run's.
    in_sweep: bool = False


class Settings(Section):
    seed: NonNegativeInt
    output_dir: AbsolutePath
    device: Annotated[str, AfterValidator(_known_device)]
    screen: bool = False  # As in the stored runs that lack the key.
    data: DataSettings
    partition: PartitionSettings
    generator: GeneratorSettings | None
    downstream: DownstreamSettings | None
    evaluation: EvaluationSettings
    runtime: RuntimeSettings
    privacy: PrivacySettings
    # None until the number of sites is known, and in the stored runs that lack the key.
    aggregation: Literal["plain", "secure"] | None = None
    attack: AttackSettings = AttackSettings()
    tracker: TrackerSettings = TrackerSettings()
    # The score that a sweeper searches by. None stands for the run's headline score.
    objective: str | None = None
    # The user's own keys, from `+key=value`, which fedgen keeps and does not read.
    notes: dict[str, Any] = {}
    # The keys that the user typed. The rest may adapt to them.
    explicit: frozenset[str] = Field(default=frozenset(), exclude=True)
    experiment: str | None = Field(default=None, exclude=True)

    def stage(self, name: str) -> StageSettings:
        stage = {"generator": self.generator, "downstream": self.downstream}[name]
        if stage is None:
            raise FedgenError(f"This run has no {name} stage.")
        return stage

    def changed(self, section: str, **values: Any) -> "Settings":
        return self.model_copy(update={section: getattr(self, section).model_copy(update=values)})


SectionType = TypeVar("SectionType", bound=BaseModel)


def parse(kind: type[SectionType], values: Mapping[str, Any], prefix: str = "") -> SectionType:
    """Validate `values`, and report every problem at once by its dotted key."""
    try:
        return kind.model_validate(values)
    except ValidationError as error:
        lines = []
        for problem in error.errors():
            key = prefix + ".".join(map(str, problem["loc"]))
            if problem["type"] == "extra_forbidden":
                lines.append(f"{key}: no such setting.")
            elif problem["type"] == "missing":
                lines.append(f"{key}: must be set.")
            else:
                lines.append(f"{key}={problem['input']}: {problem['msg']}.")
        raise FedgenError("\n".join(lines)) from None
