"""Columns that sampling is always given, as a child's row is given its parent's."""

import numpy as np
import pandas as pd
import pytest
from clinics import agree, in_process
from shops import Unrelated, days

from fedgen.config.settings import DataSettings
from fedgen.errors import FedgenError
from fedgen.tables.agree.agreement import agree_table
from fedgen.tables.agree.headers import Agreed
from fedgen.tables.read import read_table
from fedgen.tables.report.review import check_rules
from fedgen.tables.rules.language import parse_rules


def test_given_columns_anchor_differences_and_enter_formulas_but_never_change():
    rng = np.random.default_rng(0)
    start = pd.Timestamp("2020-01-01") + days(rng.integers(0, 2000, 600))
    given = pd.DataFrame({"start": start, "before": rng.integers(100, 900, 600)})
    for hours in (1, 2, 3):  # Closer anchors, which half of the rows lack.
        given[f"seen {hours}"] = (start + days(5) - pd.Timedelta(hours=hours)).where(
            given.index % 2 == 0
        )
    frame = given.assign(dose=start + days(5), spent=rng.integers(0, 50, 600))
    frame["dose"] += days(rng.integers(0, 9, 600) * (given.index % 2))
    frame["left"] = frame["before"] - frame["spent"]

    data = DataSettings(name="table", modality="tables", find_rules=True)
    federation = in_process({"site": (table := read_table(frame))}, data).federation()
    agreed = {name: Agreed(kind, None, False) for name, kind in table.kinds.items()}
    columns = agree(given).by_name
    drawn_columns = {name: agreed[name] for name in agreed if name not in given}
    schema = agree_table(
        federation, drawn_columns, [], given={name: columns[name] for name in given}
    )

    drawn = schema.drafted(Unrelated(schema, None).generate(600, {})).assign(**given)
    rows = schema.solver().settle(drawn, "0").frame
    assert rows[list(given)].equals(given)
    assert (rows["dose"] - rows["start"]).between(days(0), days(20)).all()
    assert (rows["left"] == rows["before"] - rows["spent"]).all()


PLAN = np.array([None, "baseline", "week 2", "week 6", "week 12"])


def visits(rows=800):
    rng = np.random.default_rng(1)
    place, status = rng.integers(0, 4, rows), rng.choice(["alive", "dead"], rows)
    return pd.DataFrame(
        {
            "visit [before]": PLAN[place],
            "patient.status": status,
            "visit": PLAN[place + 1],
            "mortality": np.where(status == "dead", "expired", "survived"),
            "cause": np.where(status == "dead", rng.choice(["heart", "lung"], rows), None),
        }
    )


def schema_given(frame, names, *declared):
    data = DataSettings(name="table", modality="tables", find_rules=not declared)
    federation = in_process({"site": (table := read_table(frame))}, data).federation()
    agreed = {n: Agreed(kind, None, False) for n, kind in table.kinds.items() if n not in names}
    columns = agree(frame[names], find_rules=False).by_name
    rules = [rule for text in declared for rule in parse_rules(text)]
    return agree_table(federation, agreed, rules, given={name: columns[name] for name in names})


def settled(schema, given):
    features = Unrelated(schema, None).generate(len(given), {})
    drawn = schema.drafted(features, given=dict(given.items()))
    rows, is_broken = schema.solver().settle(drawn, "0")
    assert rows[list(given)].equals(given) and not is_broken.any()
    return drawn, rows


KEYS = ["visit [before]", "patient.status"]
LOOKUPS = (
    "`visit [before]` -> visit",
    "patient.status -> mortality",
    "patient.status -> empty(cause)",
)


@pytest.mark.parametrize("declared", [(), LOOKUPS])
def test_given_categories_fix_cells_and_gaps_and_an_empty_one_has_its_entry(declared):
    frame = visits()
    schema = schema_given(frame, KEYS, *declared)
    assert not any(rule.output.column in KEYS for rule in schema.rules.rules)
    drawn, rows = settled(schema, frame[KEYS])
    assert rows[["visit", "mortality"]].equals(frame[["visit", "mortality"]])
    assert rows["cause"].isna().equals(frame["cause"].isna())
    for cells, is_broken in ((drawn, True), (rows, False)):
        checks = check_rules(read_table(cells[list(frame)]), schema.rules)
        assert any(check.broken for check in checks) == is_broken


def test_a_given_key_without_an_entry_leaves_the_cell_alone():
    frame = visits()[["visit [before]", "visit"]]
    frame.loc[frame["visit [before]"].isna() & (frame.index % 2 == 0), "visit"] = "week 2"
    schema = schema_given(frame, KEYS[:1])
    assert schema.rules.texts == LOOKUPS[:1]
    drawn, rows = settled(schema, pd.DataFrame({KEYS[0]: [None, "week 99"] * 50}, dtype=object))
    assert rows["visit"].equals(drawn["visit"])


def test_a_rare_change_of_state_is_no_typing_error():
    states = np.repeat(["well", "ill"], 400)
    frame = pd.DataFrame({"state [before]": np.roll(states, 1), "state": states})[1:]
    assert not schema_given(frame, ["state [before]"]).rules.texts


def test_no_declared_lookup_sets_a_given_column():
    with pytest.raises(FedgenError, match="another row"):
        schema_given(visits(), KEYS, "mortality -> patient.status")


def test_a_sum_a_count_and_a_last_date_of_children_are_copied():
    rng = np.random.default_rng(2)
    given = pd.DataFrame(
        {
            "sum(lines.amount)": rng.lognormal(3, 1, (3, 400)).round(2).sum(axis=0),
            "count(lines)": rng.integers(1, 5, 400),
            "max(lines.day)": pd.Timestamp("2020-01-01") + days(rng.integers(0, 900, 400)),
        }
    )
    copies = given.set_axis(["total", "items", "closed"], axis=1).round({"total": 2})
    schema = schema_given(given.join(copies), list(given))
    assert {*schema.rules.texts} == {f"{a} = `{b}`" for a, b in zip(copies, given, strict=True)}
    _, rows = settled(schema, given)
    assert (rows[list(copies)] == copies).all(axis=None)
