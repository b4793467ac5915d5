"""Made-up patient tables, and the schema that sites holding them agree on."""

import json

import numpy as np
import pandas as pd

from fedgen.config.settings import DataSettings
from fedgen.data.tables import read_table
from fedgen.schema.tables import SCHEMA

RARE_DIAGNOSIS = "Zyxwv syndrome"
OUTLIER = 98765432.19


def clinic(rows, seed, wards=("east", "west")):
    """Only women are pregnant, weight follows height, and row 0 is a patient like no other."""
    rng = np.random.default_rng(seed)
    sex = rng.choice(["F", "M"], rows)
    height = (rng.normal(164, 6, rows) + 14 * (sex == "M")).round(1)
    age = rng.integers(18, 80, rows)
    frame = pd.DataFrame(
        {
            "patient_id": [f"PQ{seed}X{number:05}" for number in range(rows)],
            "name": [f"Given{seed}x{number} Qfamily{number}" for number in range(rows)],
            "age": age,
            "height": height,
            "weight": (height - 100 + rng.normal(0, 3, rows)).round(1),
            "sex": sex,
            "pregnant": (sex == "F") & (rng.random(rows) < 0.4),
            "ward": pd.Categorical(rng.choice(wards, rows)),
            "zip": rng.choice(["00501", "10001", "NA"], rows),
            "diagnosis": rng.choice(
                ["flu", "=1+1", "cut, deep", "gout"], rows, p=[0.5, 0.3, 0.18, 0.02]
            ),
            "bill": np.where(rng.random(rows) < 0.6, 0, rng.lognormal(5, 1, rows).round(2)),
            "pulse": np.where(rng.random(rows) < 0.2, np.nan, rng.integers(50, 110, rows)),
            "admitted": pd.Timestamp("2023-01-01")
            + pd.to_timedelta(rng.integers(700, size=rows), "D"),
            "country": "NL",
            "unused": np.nan,
            "old": np.where(age >= 60, "yes", "no"),
        }
    )
    frame.loc[0, ["diagnosis", "bill"]] = RARE_DIAGNOSIS, OUTLIER
    return frame


def agree(*frames, answers=None, **settings):
    """Through JSON, as on the wire. `answers` collects what the sites said."""
    data = DataSettings(name="table", modality="tables", **{"hide_tails": False} | settings)
    tables = [read_table(frame, data.columns) for frame in frames]

    def ask(question):
        question = json.loads(json.dumps(question))
        said = {
            f"site {number}": json.loads(json.dumps(SCHEMA.answer(question, table, data)))
            for number, table in enumerate(tables, start=1)
        }
        if answers is not None:
            answers.append(said)
        return said

    return SCHEMA.agree(ask, data)


def round_trip(schema, frame):
    return schema.decode(schema.encode(read_table(frame)).features)
