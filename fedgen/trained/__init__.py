"""Private. Trained models as users hold them. Only their documented methods are public.

The module named after a modality exports its `Synthesizer`.
"""

from fedgen.lookup import find_module
from fedgen.models.base import Model
from fedgen.models.spec import ModelSpec
from fedgen.trained.base import Predictor, TrainedModel


def wrap(spec: ModelSpec, model: Model) -> TrainedModel:
    if spec.role == "downstream":
        return Predictor(spec, model)
    return find_module(__name__, model.schema.modality, "kind of data").SYNTHESIZER(spec, model)
