"""The server's side of agreeing on the columns: five exchanges, or one if all are declared."""

import numpy as np

from fedgen.config.settings import Settings
from fedgen.data.tables import column_key, column_specs
from fedgen.data.tables.columns import find_column
from fedgen.errors import FedgenError
from fedgen.privacy.budget import SHARES
from fedgen.privacy.counts import Summaries
from fedgen.privacy.tables import earlier_tails
from fedgen.privacy.tables.answers import RELEASES
from fedgen.privacy.tables.drafts import Draft
from fedgen.schema.base import Ask, Json
from fedgen.schema.tables.schema import TableSchema

# For a table whose columns are all declared, since its schema gets no count.
_NOMINAL_ROWS = 10_000


def agree(ask: Ask, settings: Settings) -> TableSchema:
    data, noisy = settings.data, Summaries(settings.privacy)
    headers = ask({"about": "header"})
    names = _common_columns(headers)
    target = data.target and find_column(data.target, names, "data.target: the shared table")

    def summed(answers: dict[str, Json], key: str, release: str) -> tuple[Json, float]:
        """The sites' histograms added up, by column key, and the deviation of their noise."""
        each = [{column_key(n): h for n, h in answer[key].items()} for answer in answers.values()]
        totals = {name: np.sum([own[name] for own in each], axis=0) for name in each[0]}
        histograms = 1 if release == "tails" else len(totals)
        return totals, noisy.deviation(release, histograms) * len(each) ** 0.5

    def find_ends(tailed: list[Draft]) -> None:
        answers = ask({"about": "tails", "counted": {d.name: d.tail_question() for d in tailed}})
        if not all("counts" in answer for answer in answers.values()):
            return
        counts, noise = summed(answers, "counts", "tails")
        find = Draft.find_ends
        if not all("share" in answer for answer in answers.values()):
            find = Draft.find_earlier_ends
            noise *= (SHARES["tails"] / earlier_tails.SHARE) ** 0.5
        for draft in tailed:
            find(draft, counts[names[draft.name]], noise)

    specs, (looks, noise) = column_specs(data.columns), summed(headers, "looks", "kinds")
    drafts = {
        key: Draft.of(name, specs.get(key), looks.get(key), noise) for name, key in names.items()
    }
    open_drafts = [draft for draft in drafts.values() if not draft.is_declared]
    counts: Json = {}
    for about, (bins, values) in RELEASES.items() if open_drafts else ():
        if not values and (tailed := [draft for draft in open_drafts if draft.tails]):
            find_ends(tailed)
        counted = [draft for draft in open_drafts if draft.edges is not None or not values]
        named = [draft for draft in open_drafts if draft.kind == "category" and values]
        answers = ask({"about": about, "counted": _questions(counted), "named": _questions(named)})
        counts, noise = summed(answers, "counts", bins)
        for draft in counted if values else ():
            draft.narrow(counts[names[draft.name]], noise, is_first=about == "coarse")
        for draft in named:
            found = (answer["values"][draft.name] for answer in answers.values())
            draft.values = sorted(set(draft.values).union(*found))

    rows = max(1, round(np.median([c.sum() for c in counts.values()] or _NOMINAL_ROWS)))
    columns = [draft.column(counts.get(key), noise, rows) for key, draft in drafts.items()]
    learned = {c.name: c.missing for c in columns if c.kind not in ("id", "empty")}
    if not learned or (target and learned.get(target, 0) < 2):
        raise FedgenError(
            f"At privacy.epsilon={settings.privacy.epsilon:g} the sites have too few rows to show "
            f"the values of {repr(target) if learned else 'any column'}. Declare `kind` with "
            "`values`, or `min` and `max`, in data.columns."
        )
    typed = (c.model_copy(update={"dtype": _dtype(headers, c.name)}) for c in columns)
    return TableSchema(columns=tuple(typed), target=target)


def _dtype(headers: dict[str, Json], name: str) -> str | None:
    """That of the sites' DataFrames or Parquet files, if they all have the same."""
    found = {header["dtypes"].get(name) for header in headers.values()}
    return found.pop() if len(found) == 1 else None


def _questions(drafts: list[Draft]) -> Json:
    return {draft.name: draft.question() for draft in drafts}


def _common_columns(headers: dict[str, Json]) -> dict[str, str]:
    """The first site's names, each with its key."""
    (first, header), *others = headers.items()
    names = {name: column_key(name) for name in header["columns"]}
    for site, other in others:
        keys = {column_key(name): name for name in other["columns"]}
        odd = [name for name, key in names.items() if key not in keys]
        if odd := odd or [name for key, name in keys.items() if key not in names.values()]:
            raise FedgenError(
                f"The column {odd[0]!r} is at only one of {first} and {site}. Rename or add it, "
                "or leave it out with `kind: drop` in data.columns."
            )
    return names
