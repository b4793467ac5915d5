"""`fedgen schema`."""

import json
from argparse import ArgumentParser, Namespace
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from fedgen.errors import FedgenError

HELP = "show how a table's columns are read, and exactly what would leave the site"

_CLOSING = """
That is all that a site says about its columns. A run also sends its name, its number of rows,
and in each round the model's weights and loss after training on those rows. A run that keeps a
holdout counts fewer rows than these. Nothing was sent now."""

_UNDER_PRIVACY = """\
Under privacy=dp a site sends noisy counts instead, which differ in every run.
What follows is what it would send without privacy.
"""


def configure(parser: ArgumentParser) -> None:
    parser.add_argument(
        "path", type=Path, metavar="FILE_OR_FOLDER", help="a folder has one file a site"
    )
    parser.add_argument(
        "overrides",
        nargs="*",
        metavar="KEY=VALUE",
        help="such as data.min_count=10 data.columns=columns.yaml",
    )


def execute(args: Namespace) -> None:
    from fedgen.config.compose import compose

    settings = compose(["data=table", f"data.path={args.path}", *args.overrides])
    data = settings.data
    if data.name != "table" or data.path is None:
        raise FedgenError("fedgen schema is for your own tables, so data= cannot be set.")
    if settings.privacy.name == "dp":
        print(_UNDER_PRIVACY)

    from fedgen.data.sites import read_site, site_paths
    from fedgen.data.tables import column_key
    from fedgen.schema import schema_type

    schema = schema_type("tables")
    data = data.model_copy(update={"holdout": 0.0})
    paths = site_paths(data) if data.path and data.path.is_dir() else [args.path]
    sites = {path.name: read_site(data, path, 0, 0).train for path in paths}
    # By site, column and question.
    said: dict[str, dict[str, dict[str, Any]]] = {name: {} for name in sites}

    def ask(question: dict[str, Any]) -> dict[str, Any]:
        answers = {name: schema.answer(question, rows, data) for name, rows in sites.items()}
        for site, answer in answers.items():
            for name, part in answer.items():
                column = said[site].setdefault(column_key(name), {"name": name})
                column[question["about"]] = part
                if question["about"] == "tails":  # Asked up to several times.
                    for side, counts in zip(("below", "above"), part["beyond"], strict=True):
                        column.setdefault(side, {}).update(counts)
        return answers

    try:
        schema.agree(ask, data)
    finally:  # Where sites disagree, how each was read shows why.
        for site, columns in said.items():
            print(f"{site}: {len(sites[site]):,} rows, data.min_count={data.min_count}")
            for column in columns.values():
                print(*_describe(column), sep="\n    ")
    print(_CLOSING)


def _describe(column: dict[str, Any]) -> Iterator[str]:
    header, values, rest = column["header"], column.get("values"), column.get("rest")
    flags = (name.replace("_", " ") for name, value in header.items() if value is True)
    traits = [header["dtype"], header["unit"] and _shown(header["unit"]), *flags]
    noted = f" ({', '.join(filter(None, traits))})" if any(traits) else ""
    yield f"  {_shown(column['name'])}: {header['kind']}{noted}"
    if not values or not rest:
        return

    def shown(value: Any) -> str:
        return _shown(value, is_date=header["kind"] == "date")

    yield f"{values['filled']:,} filled, {values['missing']:,} empty"
    if header["kind"] == "id":
        yield "an identifier, name or free text: no value leaves"
        return
    if values["frequent"]:
        yield "values: " + ", ".join(f"{shown(v)} ({rows})" for v, rows in values["frequent"])
    if values["bounds"]:
        yield "bounds: " + " to ".join(map(shown, values["bounds"]))
    for side in ("below", "above"):
        if counts := column.get(side):
            yield f"rows {side}: " + ", ".join(f"{shown(v)} ({n})" for v, n in counts.items())
    if values["step"]:
        yield f"step: {_shown(values['step'])}{' s' if header['kind'] == 'date' else ''}"
    if sketch := rest["sketch"]:
        first, *cuts = map(shown, sketch["edges"])
        groups = (f"{n} to {cut}" for n, cut in zip(sketch["counts"], cuts, strict=True))
        yield f"rows between round numbers: from {first}, " + ", ".join(groups)
    if rest["unnamed"]:
        yield f"{rest['unnamed']:,} rows hold other values, which are not named"
    if any(rest["beyond"]):
        yield "{:,} rows lie below the agreed bounds, and {:,} above".format(*rest["beyond"])


def _shown(value: Any, is_date: bool = False) -> str:
    import numpy as np

    if isinstance(value, str):
        # Quoted and escaped, so that a cell cannot steer the terminal.
        return json.dumps(value, ensure_ascii=not value.isprintable())
    if is_date:
        moment = np.datetime64(round(value * 1000), "ms")
        return str(moment).removesuffix(".000").removesuffix("T00:00:00")
    return repr(value).removesuffix(".0")
