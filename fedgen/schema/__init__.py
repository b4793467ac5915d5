"""Private. Site summaries become one agreed schema, which turns rows into tensors and back.

The module or package named after a modality exports its schema as `SCHEMA`.
"""

from fedgen.lookup import find_module
from fedgen.schema.base import Schema


def schema_type(modality: str) -> type[Schema]:
    return find_module(__name__, modality, "kind of data").SCHEMA


def schema_from_json(stored: dict) -> Schema:
    return schema_type(stored["modality"]).model_validate(stored)
