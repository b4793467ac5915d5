"""What a model in another package builds on. docs/adding-a-model.md lists the public members."""

from fedgen.config.settings import Section as Options
from fedgen.models.base import ImageGenerator, Objective
from fedgen.models.classifier import Classifier
from fedgen.models.tabular import TableGenerator, matching

__all__ = ["Classifier", "ImageGenerator", "Objective", "Options", "TableGenerator", "matching"]
