"""A payload as Flower carries it: one JSON text, and all tensors packed into one run of bytes.

Between real machines a message without an array takes one request, and one with an array takes
many. The bytes are in the safetensors format, which holds no code.
"""

import json
from importlib.metadata import version
from typing import cast

import numpy as np
import safetensors.torch
from flwr.app import Array, ArrayRecord, ConfigRecord, RecordDict

from fedgen.errors import Refusal
from fedgen.protocol.messages import Payload
from fedgen.tensors import Tensors, storable

# Raise it in any release that changes a query or a reply.
PROTOCOL_VERSION = 5
RELEASE = version("fedgen")
# Up to this size the tensors lie beside the text. Larger ones are an array, which goes in pieces.
_MAX_INLINE_BYTES = 5 * 2**20

Packed = bytes | ArrayRecord


def to_content(payload: Payload, packed: Packed | None = None) -> RecordDict:
    """`packed` is `pack(payload.tensors)`, for a caller that sends them to many sites."""
    record = ConfigRecord(
        {"protocol": PROTOCOL_VERSION, "release": RELEASE, "json": json.dumps(payload.fields)}
    )
    packed = pack(payload.tensors) if packed is None else packed
    if isinstance(packed, ArrayRecord):
        return RecordDict({"fields": record, "tensors": packed})
    record["tensors"] = packed
    return RecordDict({"fields": record})


def from_content(content: RecordDict) -> Payload:
    record = content.config_records["fields"]
    if record["protocol"] != PROTOCOL_VERSION:
        raise Refusal(
            f"fedgen {RELEASE} (protocol {PROTOCOL_VERSION}) got a message from fedgen "
            f"{record['release']!s} (protocol {record['protocol']!s}). Install one release at the "
            "coordinator and at every site."
        )
    packed = record["tensors"] if "tensors" in record else content.array_records["tensors"]
    return Payload(json.loads(str(record["json"])), unpack(cast(Packed, packed)))


def size_in_bytes(content: RecordDict) -> int:
    return sum(record.count_bytes() for record in content.values())


def pack(tensors: Tensors) -> Packed:
    packed = safetensors.torch.save(storable(tensors))
    if len(packed) <= _MAX_INLINE_BYTES:
        return packed
    return ArrayRecord({"safetensors": Array(np.frombuffer(packed, dtype=np.uint8))})


def unpack(packed: Packed) -> Tensors:
    if isinstance(packed, ArrayRecord):
        packed = packed["safetensors"].numpy().tobytes()
    return dict(sorted(safetensors.torch.load(packed).items()))
