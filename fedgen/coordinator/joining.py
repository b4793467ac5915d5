"""The start of a run: who the sites are, and the schema that they share."""

import math
from dataclasses import asdict, replace

from fedgen.config.settings import ROLES
from fedgen.coordinator.protection import protection_of
from fedgen.coordinator.transport import GridTransport
from fedgen.data.source import source_of
from fedgen.errors import FedgenError
from fedgen.learning.schema import Schema
from fedgen.modality import modality_for
from fedgen.progress import log
from fedgen.protocol.federation import Federation
from fedgen.protocol.masked_aggregator import stored_roster
from fedgen.protocol.messages import Client
from fedgen.runs.checkpoint import Checkpoint
from fedgen.runs.folder import RunFolder
from fedgen.runs.model_file import load_model
from fedgen.site.queries.hello import Hello

# A site with more than this share of the rows decides the model nearly alone.
_DOMINANT_SHARE = 0.9


def sites_needed(folder: RunFolder) -> int:
    """Real sites resume with a quorum, unless their ledgers or their totals need them all."""
    settings = folder.settings()
    count = settings.partition.num_clients or 1
    if settings.runtime.name == "superlink" and folder.has_progress and folder.sites():
        roster = stored_roster(folder.path, folder.key())
        share = protection_of(settings).share_to_resume()
        return max(math.ceil(count * share), roster.min_sites if roster else 0)
    return count


def join(federation: Federation, transport: GridTransport, folder: RunFolder) -> list[Client]:
    """The run's sites in order. Those of a resumed run must be the ones that it began with."""
    settings, needed = federation.settings, sites_needed(folder)
    count = settings.partition.num_clients or 1
    known = [Client(**site) for site in folder.sites()]
    if settings.partition.name == "files" and settings.runtime.name != "superlink":
        paths = source_of(settings.data).site_paths()
        _check_same_sites(known, [path.name for path in paths], count)

    nodes = [Client(-1, f"node {node}", node) for node in transport.wait_for_nodes(needed)]
    greetings = federation.each(Hello(), clients=nodes, everyone=needed == count)
    clients = [
        replace(node, **said.model_dump(exclude={"files_changed", "identity"}))
        for node, said in greetings.items()
        if said.index is not None
    ]
    if len(clients) >= needed and needed < count:
        present = {client.name for client in clients}
        for client in (client for client in known if client.name not in present):
            log.warning("%s is absent. The run goes on, and it may join later.", client.name)
            clients.append(client)
    clients.sort(key=lambda client: client.index)
    if known:
        _check_same_sites(known, [client.name for client in clients], count)
    if [client.index for client in clients] != list(range(count)):
        raise FedgenError(f"Expected clients 0 to {count - 1} once each, but others answered.")
    for said in (said for said in greetings.values() if said.files_changed):
        where = said.name if settings.partition.name == "files" else "data.path"
        log.warning("The data of %s have changed since the run began. The schema has not.", where)
    _warn_of_rows(known, clients)
    federation.identities = {said.name: said.identity for said in greetings.values() if said.name}
    folder.record_sites([asdict(client) for client in clients])
    return clients


def _check_same_sites(known: list[Client], names: list[str], count: int) -> None:
    """The oldest folders do not name their sites, so only their number can be compared."""
    before = [client.name for client in known]
    if names == before or (not known and len(names) == count):
        return
    differences = [f"{name} is new" for name in names if known and name not in before]
    differences += [f"{name} is missing" for name in before if name not in names]
    raise FedgenError(
        f"The run began with {count} sites, and they have changed: "
        f"{', '.join(differences) or 'they are now ' + ', '.join(names)}. "
        "Put them back as they were, or start a new run."
    )


def _warn_of_rows(known: list[Client], clients: list[Client]) -> None:
    for before, now in zip(known, clients, strict=False):
        if before.rows != now.rows:
            log.warning("%s now trains on %d rows, not %d.", now.name, now.rows, before.rows)
    largest, rows = max(clients, key=lambda client: client.rows), sum(c.rows for c in clients)
    if len(clients) > 1 and largest.rows > _DOMINANT_SHARE * rows:
        log.warning(
            "%s says that it has %d of all %d rows, so it has nearly all the weight in the model.",
            *(largest.name, largest.rows, rows),
        )


def settle_people(federation: Federation, transport: GridTransport, folder: RunFolder) -> None:
    """If that changes how the data are read, the sites open them again and greet anew."""
    modality = modality_for(federation.settings)
    while (settled := modality.settle_people(federation)) is not None:
        federation.settings = settled
        folder.record_sites([])
        federation.clients = join(federation, transport, folder)


def agree_schema(federation: Federation) -> Schema:
    """A loaded model brings its own schema, which must then serve the sites' data."""
    settings = federation.settings
    schema = modality_for(settings).agree(federation)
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
