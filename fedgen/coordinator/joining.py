"""The start of a run: who the sites are, and the schema that they share."""

from dataclasses import replace

from fedgen.config.settings import ROLES
from fedgen.errors import FedgenError
from fedgen.learning.schema import Schema
from fedgen.modality import find_modality
from fedgen.protocol.federation import Federation
from fedgen.protocol.messages import Client
from fedgen.runs.checkpoint import Checkpoint
from fedgen.runs.model_file import load_model
from fedgen.site.queries.hello import Hello


def greet(federation: Federation, node_ids: list[int], count: int) -> list[Client]:
    nodes = [Client(-1, f"node {node}", node) for node in node_ids]
    greetings = federation.each(Hello(), clients=nodes, everyone=True)
    clients = [replace(n, **dict(said)) for n, said in greetings.items() if said.index is not None]
    clients.sort(key=lambda client: client.index)
    if [client.index for client in clients] != list(range(count)):
        raise FedgenError(f"Expected clients 0 to {count - 1} once each, but others answered.")
    return clients


def agree_schema(federation: Federation) -> Schema:
    """A loaded model brings its own schema, which must then serve the sites' data."""
    settings = federation.settings
    schema = find_modality(settings.data.modality).agree(federation)
    for role in ROLES:
        stage = getattr(settings, role)
        if stage is not None and stage.load is not None:
            loaded = load_model(stage.load, role)[1].schema
            loaded.check_serves(schema)
            schema = loaded
    return schema


def check_ledgers(federation: Federation, checkpoint: Checkpoint) -> None:
    spent = zip(federation.epsilon_spent(), checkpoint.epsilon_spent, strict=True)
    for client, (now, before) in zip(federation.clients, spent, strict=True):
        if now < before - 1e-6:
            raise FedgenError(
                f"{client.name} has lost its privacy ledger of this run, so the run cannot go on. "
                "Restore the site's state (in simulation, the run's .fedgen-sites folder)."
            )
