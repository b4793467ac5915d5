"""What a model in another package builds on. docs/adding-a-model.md lists the public members."""

from fedgen.config.settings import Section as Options
from fedgen.learning.classifier import Classifier
from fedgen.learning.model import ImageGenerator, Objective
from fedgen.tables.models.base import TableGenerator
from fedgen.tables.models.conditions import matching

__all__ = ["Classifier", "ImageGenerator", "Objective", "Options", "TableGenerator", "matching"]
