"""Dense layers grow with the pixels, so a model of images is measured before it is built."""

import torch

from fedgen.config.settings import ROLES, Settings
from fedgen.errors import FedgenError
from fedgen.learning.schema import Schema
from fedgen.learning.spec import ModelSpec
from fedgen.registry import MODELS

# A round holds several copies of the model for each site.
_MAX_MEGABYTES = 800


def check_model_sizes(settings: Settings, schema: Schema) -> None:
    if settings.data.image_size is None:
        return
    for role in ROLES:
        stage = getattr(settings, role)
        # A plug-in may not allow being built without memory.
        if stage is None or stage.name in MODELS[role].plug_ins:
            continue
        # This imports the model. Inside the block, its module's constants would get no memory.
        spec = ModelSpec.of(stage)
        with torch.device("meta"):
            tensors = spec.build(schema).state_dict().values()
        if (megabytes := sum(tensor.nbytes for tensor in tensors) / 1e6) > _MAX_MEGABYTES:
            raise FedgenError(
                f"{role}={stage.name} would take {megabytes:,.0f} MB at "
                f"data.image_size={settings.data.image_size}, and the limit is {_MAX_MEGABYTES}. "
                "Lower data.image_size, or choose a convolutional model such as conv_cvae."
            )
