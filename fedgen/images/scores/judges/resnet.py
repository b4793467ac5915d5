"""A ResNet that starts from public ImageNet weights (Wightman et al., 2021)."""

from pathlib import Path

import safetensors.torch
import torch
import torch.nn.functional as F
from torch import Tensor, nn
from torchvision import models

from fedgen.config.settings import Section
from fedgen.errors import FedgenError
from fedgen.images.schema import ImageSchema
from fedgen.learning.classifier import Classifier
from fedgen.learning.model import intensities

# The side that images are resized to. The network halves it five times.
_SIDES = {"resnet18": 64, "resnet50": 128}


class ResNet(Classifier):
    modalities = ("images",)
    imagenet: Tensor  # each channel's mean and deviation

    def __init__(self, schema: ImageSchema, name: str) -> None:
        super().__init__(schema, Section())
        self.name = name
        self.body = models.get_model(name)
        self.head = nn.Linear(self.body.fc.in_features, len(schema.classes))
        self.body.fc = nn.Identity()
        imagenet = torch.tensor([[0.485, 0.456, 0.406], [0.229, 0.224, 0.225]])
        self.register_buffer("imagenet", imagenet[:, :, None, None], persistent=False)

    def embed(self, features: Tensor) -> Tensor:
        side = _SIDES[self.name]
        images = F.interpolate(intensities(features), (side, side), mode="bilinear", antialias=True)
        mean, deviation = self.imagenet
        return self.body((images - mean) / deviation)  # Grey broadcasts to three channels.

    def load_public_weights(self, folder: Path) -> None:
        path = folder / f"{self.name}.a1_in1k.safetensors"
        weights = safetensors.torch.load_file(path if path.exists() else self._download(path))
        self.body.load_state_dict({k: v for k, v in weights.items() if not k.startswith("fc.")})

    def _download(self, instead: Path) -> str:
        from huggingface_hub import hf_hub_download  # Only this choice of judge calls outside.

        repository = f"timm/{self.name}.a1_in1k"
        try:
            return hf_hub_download(repository, "model.safetensors")
        except Exception as error:  # Its errors share no base class.
            raise FedgenError(
                f"Cannot download {repository} from Hugging Face ({type(error).__name__}). Save "
                f"its model.safetensors as {instead}, or use evaluation.judge=cnn."
            ) from None
