"""The ClientApp. Everything that leaves a site is returned by a function here."""

from collections.abc import Callable
from dataclasses import asdict
from typing import cast

from flwr.app import Context, Message
from flwr.clientapp import ClientApp

from fedgen.apps.guard import guard
from fedgen.apps.local_round import train_round
from fedgen.apps.site import Site
from fedgen.compute import seeded, threads
from fedgen.errors import FedgenError
from fedgen.federation.wire import Payload
from fedgen.metrics.classification import Tally
from fedgen.models.base import Tensors
from fedgen.models.classifier import Classifier
from fedgen.models.tensors import prefixed
from fedgen.schema import schema_type
from fedgen.scoring import generator_scoring
from fedgen.training import PLAIN


def hello(site: Site) -> Payload:
    if site.is_spare:
        return Payload()
    sizes = {"rows": len(site.rows.train), "holdout_rows": len(site.rows.holdout)}
    return Payload({"index": site.index, "name": site.name, **sizes})


def describe(site: Site) -> Payload:
    data, question = site.settings.data, site.request.fields["question"]
    return Payload(schema_type(data.modality).answer(question, site.rows.train, data))


def train(site: Site) -> Payload:
    return train_round(site, site.train, PLAIN, site.settings.seed)


def add_up_rows(site: Site) -> Payload:
    model, step = site.model(), site.request.fields["step"]
    sums: Tensors = {}
    for prefix, part in site.sent_parts(model).items():
        examples = model.examples_for(prefix, site.train)
        sums |= prefixed(prefix, part.sums(examples, step, site.settings.data.min_count))
    return Payload(tensors=sums)


def score_classifier(site: Site) -> Payload:
    holdout = site.holdout.labelled()
    logits = cast(Classifier, site.model()).logits(holdout)
    return Payload(tensors=asdict(Tally.of(logits, holdout.labels)))


def score_generator(site: Site) -> Payload:
    with seeded(site.settings.seed, "score", site.index):
        return Payload(generator_scoring(site.settings).score_at_site(site))


def _handler(answer: Callable[[Site], Payload]) -> Callable[[Message, Context], Message]:
    def handle(message: Message, context: Context) -> Message:
        site = Site(context.node_config, Payload.from_content(message.content))
        with threads(site.settings.runtime.threads):
            if site.settings.privacy.name == "dp":
                from fedgen.apps.private import answer_privately  # Opacus is slow to import.

                reply = answer_privately(site, message.metadata.message_type)
            elif site.max_epsilon is None:
                reply = answer(site)
            else:
                raise FedgenError("This site has --max-epsilon, and joins only with privacy=dp.")
        return Message(reply.to_content(), reply_to=message)

    return handle


app = ClientApp(mods=[guard])
app.query("hello")(_handler(hello))
app.query("schema")(_handler(describe))
app.query("sums")(_handler(add_up_rows))
app.train()(_handler(train))
app.evaluate("classifier")(_handler(score_classifier))
app.evaluate("generator")(_handler(score_generator))
