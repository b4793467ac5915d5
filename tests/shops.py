"""Made-up tables that keep rules, and a generator that knows none of them."""

import numpy as np
import pandas as pd
import torch
from clinics import agree

from fedgen import extend
from fedgen.config.compose import compose
from fedgen.learning.spec import ModelSpec
from fedgen.runs.trained import wrap

DAY = pd.Timedelta(days=1)
TOWNS = ["Ayr", "Bath", "Cork", "Diss", "Ely"]


def days(numbers):
    return pd.to_timedelta(numbers, "D")


def orders(rows, seed=0):
    rng = np.random.default_rng(seed)
    ordered = pd.Timestamp("2021-01-01") + days(rng.integers(0, 1000, rows))
    shipped = ordered + days(rng.poisson(3, rows))
    part, origin, dest = (rng.integers(0, count, rows) for count in (20, 5, 5))
    quantity, price = rng.integers(1, 13, rows), rng.lognormal(3, 0.5, rows).round(2)
    status = rng.choice(["open", "done", "paid"], rows)
    delivered = (shipped + days(rng.poisson(6, rows))).where(status != "open")
    return pd.DataFrame(
        {
            "code": [f"P{number}" for number in part],
            "ordered": ordered,
            "shipped": shipped,
            "status": status,
            "delivered": delivered,
            "label": [f"part {number * 7 % 20}" for number in part],
            "quantity": quantity,
            "unit price": price,
            "total": (quantity * price).round(2),
            "origin": np.array(TOWNS)[origin],
            "dest": np.array(TOWNS)[dest],
            "miles": (origin * 2 + dest) % 5 * 37 + 11,
        }
    )


def broken(rows):
    """The rules of `orders` that any of these rows break."""
    origin, dest = (rows[name].map(TOWNS.index) for name in ("origin", "dest"))
    checks = {
        "shipped": rows["shipped"] < rows["ordered"],
        "delivered": rows["delivered"] < rows["shipped"],
        "gaps": rows["delivered"].isna() != (rows["status"] == "open"),
        "label": rows["label"] != [f"part {int(code[1:]) * 7 % 20}" for code in rows["code"]],
        "miles": rows["miles"] != (origin * 2 + dest) % 5 * 37 + 11,
        "total": (rows["quantity"] * rows["unit price"] - rows["total"]).abs() > 0.005,
    }
    return [name for name, rows in checks.items() if rows.any()]


def schema_of(frame, sites=3, **settings):
    return agree(*(frame.iloc[n::sites] for n in range(sites)), **{"find_rules": True} | settings)


class Unrelated(extend.TableGenerator):
    """Draws each column by itself, so whatever holds in its samples is the rules' doing."""

    def objectives(self):
        return []

    def generate(self, attempts, fixed):
        columns = []
        for index, column in enumerate(self.schema.columns):
            if condition := fixed.get(index):
                weights = torch.tensor(column.counts)[condition.codes] * condition.shares
                spans = weights.multinomial(attempts, True)
                columns.append(condition.moved_into(spans, torch.full((attempts,), -1.0).double()))
            else:
                codes = torch.tensor(column.counts[: column.missing + 1]).multinomial(
                    attempts, True
                )
                columns.append(codes.double() + torch.rand(attempts) * 0.999)
        return torch.stack(columns, dim=1)


def model_of(schema):
    return wrap(SPEC, Unrelated(schema, None))


SPEC = ModelSpec.of(compose(["data=table"]).generator)
