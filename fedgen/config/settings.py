"""The settings of a run. Their defaults live in `conf/`, or here where every choice shares one.

`scripts/docs` writes docs/keys.md from the fields' docstrings.
"""

import math
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any, Literal, TypeVar
from urllib.parse import urlsplit

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    NonNegativeFloat,
    NonNegativeInt,
    PlainSerializer,
    PositiveFloat,
    PositiveInt,
    ValidationError,
)

from fedgen.config.urls import location, shown
from fedgen.errors import FedgenError
from fedgen.registry import SOURCES

ModalityName = Literal["images", "tables", "related"]
# The two models of a run, in the order of their training.
SOAP_STRATEGIES = ("soap", "forecast")
ROLES = ("generator", "downstream")
# Absolute, because Ray workers and Flower's processes have other working directories.
AbsolutePath = Annotated[Path, AfterValidator(lambda path: path.expanduser().absolute())]
DataPath = Annotated[
    AbsolutePath, BeforeValidator(location), PlainSerializer(shown, when_used="json")
]
Share = Annotated[float, Field(ge=0, lt=1)]
Portion = Annotated[float, Field(gt=0, le=1)]


def _known_device(name: str) -> str:
    if not re.fullmatch(r"cpu|mps|cuda(:(0|[1-9][0-9]?))?", name):
        raise ValueError("use cpu, cuda, cuda:NUMBER or mps")
    return name


def _name_or_absolute_folder(name: object) -> str:
    folder = Path(str(name)).expanduser()
    return str(folder.absolute() if folder.is_dir() else name)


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
    """Where the rows come from: a named set, your own files, or a plug-in."""
    modality: ModalityName
    root: AbsolutePath | None = None
    """The folder for downloads and caches. Unset, it is `$FEDGEN_DATA` or your cache folder."""
    path: DataPath | None = None
    """Your own data: a file, a [database](databases.md), or a folder with one of these or a
    sub-folder for each site."""
    test_path: DataPath | None = None
    """A test set of your own."""
    target: str | None = None
    """The column that a classifier predicts."""
    columns: dict[str, dict[str, Any]] | None = None
    """How columns are [read](table-files.md#declaring-columns): a mapping, or a YAML file."""
    holdout: Share = 0.0
    """The share that each site keeps back for scoring. A site with under 50 rows keeps none."""
    validation: Share = 0.0
    """A share of the training rows that takes the test set's place, the same for every seed. Tune
    with it. It does not work with `partition=files`."""
    min_count: PositiveInt = 5
    """The fewest people behind any value or sum that leaves the sites."""
    hide_tails: bool = False
    """Keeps numbers within the agreed bounds, without [tails](tables.md#the-tails-of-numbers)."""
    rules: tuple[str, ...] | None = None
    """Rules that every sample must keep: a list, or a YAML file."""
    find_rules: bool = True
    """Whether the sites search for more [rules](rules.md) than you declared."""
    person: str | None = None
    """The column that says whose row it is, where a [person](people.md) has several."""
    one_row_per_person: bool = False
    """Says that no [person](people.md#who-a-person-is) has two rows."""
    site_column: str | None = None
    """Gives samples a column of this name that tells the site."""
    order: str | dict[str, str] | None = None
    """The column in which a person's rows follow one another, or a mapping by table."""
    keys: dict[str, str | None] | None = None
    """The foreign keys of related tables, as `{visits.patient: patients.id}`. A key of several
    columns is `{"tests.(patient, visit)": "visits.(patient, visit)"}`."""
    binarize: bool = False
    """Rounds pixels to black or white."""
    image_size: PositiveInt | None = None
    """The side to which your own images are fitted."""
    backbone: Annotated[str, BeforeValidator(_name_or_absolute_folder)] | None = None
    """A frozen pretrained network, by name or folder, whose features take the place of pixels."""

    @property
    def is_users_own(self) -> bool:
        is_built_in_reader = self.name in ("table", "tables", "image_folder", "arrays")
        return is_built_in_reader or (self.name not in SOURCES.built_in)


class PartitionSettings(OpenSection):
    name: str
    """How the data are [split](configuration.md#splitting-the-data) among the clients."""
    num_clients: PositiveInt | None = None
    """How many clients to simulate."""
    alpha: PositiveFloat = 0.1
    """For `dirichlet` and `quantity`. Smaller values give more skew."""
    by: str | None = None
    """The column by which a table is split. Images are split by class."""
    rotation: Annotated[float, Field(ge=0, le=360)] = 0.0
    """For `features`: the degrees by which the last client's images are turned."""
    noise: NonNegativeFloat = 0.0
    """For `features`: the deviation of the last client's noise, as a share of black to white."""


class StrategySettings(OpenSection):
    name: str = "fedavg"
    """How updates are [combined](configuration.md#choosing-a-strategy)."""
    mu: NonNegativeFloat = 0.01
    """For `fedprox`: how strongly a client is pulled towards the shared model."""
    momentum: Share = 0.9
    """For `fedavgm` and `fedadam`: the momentum at the coordinator."""
    learning_rate: PositiveFloat | None = None
    """The coordinator's rate. Unset, `fedavgm` has 1, `fedadam` 0.01 and others the stage's."""
    bad_share: Annotated[float, Field(ge=0, lt=0.5)] = 0.2
    """For robust strategies: the share of clients to guard against."""

    @property
    def is_flowers(self) -> bool:
        """Whether `name` is an import path. Only the coordinator follows one."""
        return "." in self.name

    @property
    def sends_gradients(self) -> bool:
        """Whether the sites take no steps of their own."""
        return self.name == "fedsgd" or self.steps_by_soap

    @property
    def steps_by_soap(self) -> bool:
        return self.name in SOAP_STRATEGIES


class StageSettings(Section):
    """How one model is trained across the clients."""

    name: str
    """The model."""
    model: dict[str, Any] = {}
    """The model's own options, which the next table lists."""
    rounds: NonNegativeInt
    """How many rounds it is trained for."""
    local_epochs: PositiveInt | None = None
    """A client's passes over its rows in a round. Unset, it is 1, or up to 10 for small data."""
    fraction: Portion = 1.0
    """The share of clients that take part in each round."""
    rows_per_round: PositiveInt | None = None
    """If set, an epoch ends early, so that the clients together read about this many rows in it."""
    batch_size: PositiveInt
    """The examples in one step."""
    optimizer: Literal["adam", "sgd"] = "adam"
    """`adam` or `sgd`."""
    learning_rate: PositiveFloat
    """The rate at the start of training."""
    momentum: Share = 0.0
    """For `optimizer=sgd`."""
    weight_decay: NonNegativeFloat = 0.0
    """The optimiser's weight decay, beside any that the model has itself."""
    schedule: Literal["constant", "linear", "cosine"] = "constant"
    """`constant`, or `linear` or `cosine` down to 0 over all rounds."""
    keep_optimizer: bool = False
    """Whether a client keeps its optimiser's state between rounds."""
    strategy: StrategySettings = StrategySettings()
    load: AbsolutePath | None = None
    """A run folder or model file. A generator is used as it is, and a classifier trains on."""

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
    """`class_experts` trains [one network a class](skew.md#class-experts), and `none` one for
    all."""
    expert_turns: PositiveInt
    """The most groups in which sites [take turns](skew.md#taking-turns) at a class expert."""


class DownstreamSettings(StageSettings):
    synthetic: Literal["none", "pretrain", "replay"]
    """How [synthetic examples](skew.md#pre-training-and-replay) are used: `none`, `pretrain`, or
    `replay`, which pre-trains too."""
    synthetic_size: PositiveInt | None = None
    """The examples for pre-training. Unset, as many as the training rows, and at least 10,000."""
    pretrain_epochs: PositiveInt
    """The passes over those examples."""
    pretrain_scale: PositiveInt = 1
    """Multiplies the batch size and the rate in pre-training."""
    pretrain_optimizer: Literal["adam", "sgd"] | None = None
    """`adam` or `sgd` for pre-training. Unset, it is `optimizer`."""
    replay_steps: PositiveInt | None = None
    """A site stops after about this many replayed batches in a round."""
    synthetic_share: Share | None = None
    """For `replay`: the share of synthetic examples in each of a site's batches. Unset, a site
    replays as much as its classes are uneven."""
    augment: tuple[Literal["crop", "flip"], ...] = ()
    """Random changes to training images: `[crop]`, `[flip]` or `[crop,flip]`. A crop pads by an
    eighth of the side, and a flip swaps left and right."""
    noise: NonNegativeFloat = 0.0
    """The mean deviation of pixel noise in training, as a share of the range."""
    refit_head: bool = False
    """Whether the last layer is fitted again from sums after the last round."""


class EvaluationSettings(Section):
    generator: bool = True
    """Whether the finished generator is scored."""
    every: NonNegativeInt = 0
    """Also scores it every so many rounds."""
    samples: PositiveInt | None = None
    """The synthetic examples behind the scores. Unset, it follows the size of the data."""
    judge: Literal["none", "cnn", "resnet18", "resnet50"] = "none"
    """A classifier that [judges images](images.md#judges): `cnn`, `resnet18` or `resnet50`."""
    analyses: tuple[str, ...] = ()
    """[Analyses](analyses.md#in-a-runs-report) to compare on real and on synthetic rows."""
    accept_disclosure: bool = False
    """Writes the model file although the [disclosure verdict](report.md#disclosure) fails."""


class RuntimeSettings(Section):
    name: Literal["local", "ray", "superlink"]
    """[Where the clients run](configuration.md#where-the-clients-run). Python's default is
    `local`."""
    threads: PositiveInt = 1
    """The threads for each client, and for the coordinator."""
    quorum: Portion = 0.5
    """The share of a round's clients that must reply well."""
    timeout: PositiveFloat = 3600
    """The seconds to wait for replies."""
    join_timeout: PositiveFloat = 60
    """The seconds to wait for sites to join. For real sites the default is 120."""
    workers: PositiveInt | None = None
    """Ray's actors. Unset, as many as the CPUs allow, but one for each 4 GiB that a GPU has free,
    or one a GPU on a cluster. They share the GPUs equally."""
    address: str | None = None
    """A Ray cluster, or for real sites the coordinator."""
    bundle: AbsolutePath | None = None
    """For [real sites](deployment.md), the coordinator's bundle."""


class PrivacySettings(Section):
    name: Literal["none", "dp"]
    """Whether the run is [differentially private](privacy.md). The other keys are for `dp`."""
    epsilon: PositiveFloat | None = None
    """The most that a site spends on the whole run."""
    delta: Annotated[float, Field(gt=0, lt=1)] | None = None
    """The guarantee's delta. Keep it well below one over the number of rows."""
    noise: Literal["each", "shared"] = "each"
    """Whether each site adds the full noise, or a part of it inside a secure sum."""
    max_rows: Annotated[int, Field(gt=0, le=1000)] = 20
    """With `data.person`, the most rows of one person that count."""
    sample_rate: Portion = 0.1
    """The chance that a row is in a batch. It takes the place of `batch_size` at the sites."""
    generator_clip: PositiveFloat | None = 1.0  # None leaves it to the model.
    """The norm to which a row's gradient is clipped. Unset, the model chooses it."""
    downstream_clip: PositiveFloat = 1.0
    """The same for the classifier."""

    @property
    def budget(self) -> tuple[float, float]:
        if self.epsilon is None or self.delta is None:
            raise FedgenError("privacy=dp needs privacy.epsilon and privacy.delta.")
        return self.epsilon, self.delta


class AttackSettings(Section):
    name: Literal["none", "label_flip", "scale", "noise"] = "none"
    """What simulated bad clients do: `label_flip`, `scale` or `noise`."""
    share: Share = 0.2
    """The share of clients that are bad."""
    factor: float = -10.0
    """For `scale`: what a bad client's change is multiplied by."""
    deviation: PositiveFloat = 1.0
    """For `noise`: the deviation of a bad client's noise."""


class TrackerSettings(Section):
    name: Literal["none", "tensorboard", "mlflow"] = "none"
    """Where the rounds are logged, beside the run folder."""
    address: Annotated[str, AfterValidator(_without_password)] | None = None
    """For `mlflow`: a server. Unset, the log is kept in local files."""
    experiment: str = "fedgen"
    """For `mlflow`: the experiment's name."""
    # Whether the local store lies in the folder above the run's.
    in_sweep: bool = False


class Settings(Section):
    seed: NonNegativeInt
    """Decides the split, the first weights and all sampling."""
    output_dir: AbsolutePath
    """The run folder. Unset, a new one under `outputs/`. A finished run is never overwritten."""
    device: Annotated[str, AfterValidator(_known_device)]
    """`cpu`, `cuda`, `cuda:NUMBER` or `mps`."""
    screen: bool
    """Leaves out an update, or undoes a round, that is [implausibly
    large](faults.md#bad-updates)."""
    data: DataSettings
    partition: PartitionSettings
    generator: GeneratorSettings | None
    downstream: DownstreamSettings | None
    evaluation: EvaluationSettings
    runtime: RuntimeSettings
    privacy: PrivacySettings
    # None until the number of sites is known.
    aggregation: Literal["plain", "secure"] | None = None
    """With `secure` the coordinator sees only [totals](trust-model.md), and with `plain`
    each site's reply. Unset, it is `secure` where three or more sites bring their own files and
    each round asks at least three."""
    attack: AttackSettings = AttackSettings()
    tracker: TrackerSettings = TrackerSettings()
    objective: str | None = None
    """The score that a sweeper searches by. Unset, the run's headline score."""
    # Set by `fedgen analyze`, whose run answers this text and trains nothing.
    analysis: str | None = None
    # The user's own keys, from `+key=value`, which fedgen keeps and does not read.
    notes: dict[str, Any] = {}
    # Takes the place of a default generator that does not suit the schema. See `resolve`.
    spare_generator: GeneratorSettings | None = None
    # By choice, the defaults that it brought for other keys.
    brought: dict[str, dict[str, Any]] = Field(default={}, exclude=True)
    # The keys that the user typed.
    explicit: frozenset[str] = Field(default=frozenset(), exclude=True)
    experiment: str | None = Field(default=None, exclude=True)
    """A study's [protocol](results.md)."""

    @property
    def is_private(self) -> bool:
        return self.privacy.name == "dp"

    @property
    def has_separate_sites(self) -> bool:
        """Whether two sites or more bring their own people, unlike the clients of one split."""
        return self.partition.name == "files" and (self.partition.num_clients or 1) > 1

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
