"""Names a model in messages and stored files, by a stable kind and never by an import path."""

from typing import Any, Literal

from fedgen.config.settings import GeneratorSettings, Section, StageSettings, parse
from fedgen.errors import FedgenError
from fedgen.learning.classifier import Classifier
from fedgen.learning.experts import ClassExperts
from fedgen.learning.from_sums import FittedToSums
from fedgen.learning.model import Generator, ImageGenerator, Model
from fedgen.learning.schema import Schema
from fedgen.modality import find_modality
from fedgen.registry import MODELS

_BASES: dict[str, type] = {"generator": Generator, "downstream": Classifier}


class ModelSpec(Section):
    role: Literal["generator", "downstream"]
    kind: str
    options: dict[str, Any] = {}
    class_experts: bool = False
    # In the file of a model that was trained with privacy=dp: `epsilon_spent` and `delta`.
    privacy: dict[str, float] | None = None
    # In the file of a table generator: the real people that it was trained on.
    people: int | None = None

    @classmethod
    def of(cls, stage: StageSettings) -> "ModelSpec":
        if isinstance(stage, GeneratorSettings):
            experts = stage.skew_remedy == "class_experts"
            spec = cls(
                role="generator", kind=stage.name, options=stage.model, class_experts=experts
            )
        else:
            spec = cls(role="downstream", kind=stage.name, options=stage.model)
        # Spelled out in full, so that a stored model does not depend on a later default.
        return spec.model_copy(update={"options": spec.parsed_options().model_dump(mode="json")})

    @property
    def model_type(self) -> type[Model]:
        model_type, base = MODELS[self.role].find(self.kind), _BASES[self.role]
        if not issubclass(model_type, base):
            raise FedgenError(f"{self.role}={self.kind}: that model is no {base.__name__.lower()}.")
        return model_type

    def parsed_options(self) -> Section:
        return parse(self.model_type.Options, self.options, f"{self.role}.model.")

    def check(self, modality: str) -> None:
        model_type = self.model_type
        if modality == "related" and modality not in model_type.modalities:
            raise FedgenError(
                f"{self.role}={self.kind} cannot learn people or related tables. "
                "Use generator=autoregressive."
            )
        if modality not in model_type.modalities:
            raise FedgenError(
                f"{self.role}={self.kind} is for {model_type.modalities[0]}, "
                f"but the data are {modality}."
            )
        if self.class_experts and issubclass(model_type, FittedToSums):
            raise FedgenError(f"generator={self.kind} needs no skew_remedy. Set it to none.")
        if self.class_experts and not (
            issubclass(model_type, ImageGenerator) and model_type.labelled
        ):
            raise FedgenError(
                "generator.skew_remedy=class_experts needs a class-conditional image generator, "
                f"which {self.kind} is not."
            )

    def build(self, schema: Schema) -> Model:
        self.check(schema.modality)
        if self.class_experts:
            return ClassExperts(schema, self.parsed_options(), self.model_type)
        return find_modality(schema.modality).build(schema, self.model_type, self.parsed_options())
