"""How many rows a site has for each class expert. A round's reply would tell the same."""

from fedgen.learning.spec import ModelSpec
from fedgen.protocol.messages import BadReply, Client, Query, Reply
from fedgen.site.model_query import build_model
from fedgen.site.site import Site
from fedgen.tensors import Tensors, count_tensors


class RowCounts(Reply):
    # Without the experts that have fewer than `min_count` rows.
    rows: Tensors


class ExpertRows(Query[RowCounts]):
    purpose = "the counts by which sites take turns"
    may_lack_sites = True

    spec: ModelSpec

    def check(self, reply: RowCounts, client: Client) -> None:
        if not all(0 < rows <= client.rows for rows in reply.rows.values()):
            raise BadReply("no examples, or more than the client has")

    def answer(self, site: Site) -> RowCounts:
        model, least = build_model(site, self.spec, {}), site.policy.min_count
        rows = {part: len(model.examples_for(part, site.train)) for part in model.parts()}
        return RowCounts(rows=count_tensors({part: n for part, n in rows.items() if n >= least}))


QUERY = ExpertRows
