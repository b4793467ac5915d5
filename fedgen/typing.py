"""The classes that fedgen's functions return, for annotations and `isinstance`."""

from fedgen.api.runs import RunResult
from fedgen.images.sample import ImageSamples, ImageSynthesizer
from fedgen.runs.trained import Predictor, Synthesizer
from fedgen.tables.sample.synthesizer import TableSynthesizer

__all__ = [
    "ImageSamples",
    "ImageSynthesizer",
    "Predictor",
    "RunResult",
    "Synthesizer",
    "TableSynthesizer",
]
