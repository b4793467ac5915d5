"""The sites agree on one schema."""

from fedgen.config.settings import ROLES
from fedgen.federation.sites import Sites
from fedgen.federation.wire import Payload
from fedgen.runs.model_file import load_model
from fedgen.schema import schema_type
from fedgen.schema.base import Json, Schema


def agree_schema(sites: Sites) -> Schema:
    """A loaded model brings its own schema, which must then serve the sites' data."""

    def ask(question: Json) -> dict[str, Json]:
        request = Payload({"question": question})
        answers = sites.ask("query.schema", request, lambda _, reply: reply.fields, everyone=True)
        return {client.name: answer for client, answer in answers.items()}

    settings = sites.settings
    if settings.privacy.name == "dp":
        from fedgen.privacy.schemas import private_agreement  # Opacus is slow to import.

        schema = private_agreement(settings.data.modality).agree(ask, settings)
    else:
        schema = schema_type(settings.data.modality).agree(ask, settings.data)
    for role in ROLES:
        stage = getattr(settings, role)
        if stage is not None and stage.load is not None:
            loaded = load_model(stage.load, role)[1].schema
            loaded.check_serves(schema)
            schema = loaded
    sites.schema = schema.model_dump(mode="json")
    return schema
