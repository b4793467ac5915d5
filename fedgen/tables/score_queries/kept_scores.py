"""Under secure aggregation: those of a real site's scores that three sites or more have."""

from fedgen.protocol.messages import Query
from fedgen.site.site import Site
from fedgen.tables.score_queries.table_scores import SCORES_FILE, SiteScores


class KeptScores(Query[SiteScores]):
    purpose = "scoring the generator"
    may_lack_sites = True

    keys: tuple[str, ...]

    def occasion(self) -> str:
        return "once in a run"

    def answer(self, site: Site) -> SiteScores:
        if not (path := site.store.folder / SCORES_FILE).exists():
            return SiteScores()
        kept = SiteScores.model_validate_json(path.read_bytes()).shared
        asked = SiteScores(shared={key: kept[key] for key in self.keys if key in kept})
        return asked.weighted(len(site.rows.holdout)).model_copy(update={"shared": {}})


QUERY = KeptScores
