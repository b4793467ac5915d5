"""Columns that sampling is always given, as a child's row is given its parent's."""

import numpy as np
import pandas as pd
from clinics import agree, in_process
from shops import Unrelated, days

from fedgen.config.settings import DataSettings
from fedgen.tables.agree.agreement import agree_table
from fedgen.tables.agree.headers import Agreed
from fedgen.tables.read import read_table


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
    own = {name: agreed[name] for name in agreed if name not in given}
    schema = agree_table(federation, own, [], given={name: columns[name] for name in given})

    drawn = schema.drafted(Unrelated(schema, None).generate(600, {})).assign(**given)
    rows = schema.solver().settle(drawn, "0").frame
    assert rows[list(given)].equals(given)
    assert (rows["dose"] - rows["start"]).between(days(0), days(20)).all()
    assert (rows["left"] == rows["before"] - rows["spent"]).all()
