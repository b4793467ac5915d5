"""What a message holds: one JSON text, and all tensors packed into one array.

Between real machines each array is a separate transfer, so their number sets the latency.
The array's bytes are in the safetensors format, which holds no code.
"""

import json
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import safetensors.torch
from flwr.app import Array, ArrayRecord, ConfigRecord, RecordDict
from torch import Tensor

from fedgen.models.tensors import storable


@dataclass(frozen=True)
class Payload:
    fields: dict[str, Any] = field(default_factory=dict)
    tensors: dict[str, Tensor] = field(default_factory=dict)

    def to_content(self) -> RecordDict:
        return content(self.fields, pack(self.tensors))

    @classmethod
    def from_content(cls, records: RecordDict) -> "Payload":
        fields = json.loads(str(records.config_records["fields"]["json"]))
        return cls(fields, unpack(records.array_records["tensors"]))


def content(fields: Mapping[str, Any], arrays: ArrayRecord) -> RecordDict:
    return RecordDict({"fields": ConfigRecord({"json": json.dumps(fields)}), "tensors": arrays})


def pack(tensors: Mapping[str, Tensor]) -> ArrayRecord:
    if not tensors:
        return ArrayRecord()
    packed = safetensors.torch.save(storable(tensors))
    return ArrayRecord({"safetensors": Array(np.frombuffer(packed, dtype=np.uint8))})


def unpack(arrays: ArrayRecord) -> dict[str, Tensor]:
    if not arrays:
        return {}
    return dict(sorted(safetensors.torch.load(arrays["safetensors"].numpy().tobytes()).items()))
