"""The one step that settles what the sites' data decide of the settings."""

import math

from fedgen.config.settings import ROLES, GeneratorSettings, Settings
from fedgen.images.schema import ImageSchema
from fedgen.learning.schema import Schema
from fedgen.learning.spec import ModelSpec
from fedgen.progress import log
from fedgen.tables.columns import NumberColumn
from fedgen.tables.generators.marginals import MAX_COLUMNS
from fedgen.tables.models.base import SMALL_TABLE
from fedgen.tables.models.spikes import MAX_SPIKES
from fedgen.tables.schema import TableSchema

_MAX_DEFAULT_EPOCHS = 10
_NARROW_COLUMNS, _MANY_NUMBERS = 5, 12
# Past this, `cvae`'s dense layers take hundreds of megabytes.
_LARGEST_DENSE_SIDE = 64


def resolve(settings: Settings, schema: Schema, rows: int) -> Settings:
    """Returns the settings that the run trains by. Resolving them again changes nothing."""
    generator, other = settings.generator, settings.spare_generator
    if generator and other and (reason := _why_unsuited(generator, schema)):
        log.info("%s, so %s is trained for %d rounds.", reason, other.name, other.rounds)
        generator = other
    downstream = settings.downstream
    if generator and downstream and not schema.labels:
        target = settings.data.target
        log.warning("data.target=%s has no classes, so no classifier is trained.", target)
        downstream = None
    stages = {"generator": generator, "downstream": downstream, "spare_generator": None}
    return _with_epochs(settings.model_copy(update=stages), rows)


def _why_unsuited(generator: GeneratorSettings, schema: Schema) -> str | None:
    """Why the default generator does not suit these data, if it does not."""
    if isinstance(schema, TableSchema) and generator.name == "autoregressive":
        return _why_more_rounds(schema)
    if isinstance(schema, TableSchema) and len(schema.columns) > MAX_COLUMNS:
        return "The table has too many pairs of columns for marginals"
    if isinstance(schema, ImageSchema) and schema.shape[0] > 1:
        return "The images have colour"
    if isinstance(schema, ImageSchema) and max(schema.shape) > _LARGEST_DENSE_SIDE:
        return "The images are too large for dense layers"
    return None


def _why_more_rounds(schema: TableSchema) -> str | None:
    if len(schema.columns) <= _NARROW_COLUMNS:
        return "The table has few columns"  # Its rows may lie on a thin curve.
    if schema.partial:
        return "Some sites lack a column"  # A round learns it only by the other sites' share.
    # Few rounds leave each number a little blurred, which adds up. On few rows the prior blurs it.
    numbers = sum(isinstance(c, NumberColumn) and c.missing > MAX_SPIKES for c in schema.columns)
    if numbers >= _MANY_NUMBERS and schema.row_count >= SMALL_TABLE:
        return "The table has many columns of numbers"
    return None


def _with_epochs(settings: Settings, rows: int) -> Settings:
    for role in ROLES:
        stage = getattr(settings, role)
        if stage is not None and stage.local_epochs is None:
            epochs = math.ceil(ModelSpec.of(stage).model_type.examples_per_round / rows)
            most = 1 if stage.strategy.sends_gradients else _MAX_DEFAULT_EPOCHS
            settings = settings.changed(role, local_epochs=min(epochs, most))
    return settings
