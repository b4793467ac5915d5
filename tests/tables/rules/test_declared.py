"""`data.rules`: how rules are written, and the errors for those that cannot hold."""

import numpy as np
import pytest
from shops import DAY, broken, model_of, orders, schema_of

from fedgen import FedgenError
from fedgen.cli import main
from fedgen.config.compose import compose
from fedgen.tables.agree.found_rules import FoundRules
from fedgen.tables.agree.private import read_private_rules
from fedgen.tables.rules.declared import with_headers
from fedgen.tables.rules.language import parse_rules

WRITTEN = ("a <= b <= c", "`unit price` = total / age(a, b)", "a, `b,c` -> d")


def declared(frame, *rules):
    return schema_of(frame, rules=rules, find_rules=False)


def test_a_file_and_a_list_give_the_same_rules(tmp_path):
    (path := tmp_path / "rules.yaml").write_text("".join(f"- {r}  # why\n" for r in WRITTEN))
    for text in (path, f"[{', '.join(WRITTEN)}]", list(WRITTEN)):
        assert compose(["data=table", f"data.rules={text}"]).data.rules == WRITTEN


@pytest.mark.parametrize(
    "text",
    [
        *WRITTEN,
        "`a``b` < `x -> y`",
        "weekday(a), empty(b) -> empty(c)",
        "if ~ a.b",
        "band(a, -1.5, 1e+30), b -> c",
    ],
)
def test_a_rule_is_read_back_as_it_is_shown(text):
    for rule in parse_rules(text):
        assert parse_rules(str(rule)) == [rule]


@pytest.mark.parametrize(
    "text",
    [
        "a = __import__('os').getcwd()",
        "a = b ** 9",
        "a = b[0]",
        "unit price < a",
        "a",
        "",
        "band(a, 2, 1) -> b",
    ],
)
def test_what_is_no_rule_is_refused(text):
    with pytest.raises(FedgenError, match=r"data\.rules: cannot read"):
        parse_rules(text)


def test_declared_rules_alone_hold_in_a_table_too_small_to_search():
    rules = (
        "Ordered <= shipped <= delivered",
        "quantity * `unit price` = total",
        "status -> empty(delivered)",
        "label -> code",
        "code -> label",
    )
    frame = orders(400).query("code in ('P1', 'P2', 'P3', 'P4')")
    model = model_of(schema_of(frame, sites=1, rules=rules))
    rows = model.sample(500, seed=0)
    assert len(frame) < 100 and len(model.rules) == 6 and broken(rows) == ["miles"]
    assert ((rows["shipped"] - rows["ordered"]) / DAY).mean() < 4


@pytest.mark.parametrize(
    ("rules", "message"),
    [
        (["shipped <= ordered"], r"'shipped <= ordered' is broken in 9\d\.\d% of the rows"),
        (["total = quantity + miles"], r"is broken in \d+\.\d% of the rows"),
        (["origin -> miles"], r"'origin -> miles' is broken in \d\d\.\d% of the rows"),
        (["ordered <= shiped"], "in 'ordered <= shiped', the table has no column 'shiped'"),
        (["ordered <= shipped <= ordered"], "'shipped <= ordered' closes a circle"),
        (["total = miles * 2", "miles = total / 2"], "'miles = total / 2' closes a circle"),
        (["total = miles * 2", "total = quantity"], "sets the same column as 'total = miles"),
        (["ordered <= total"], "compares the kinds date and number"),
        (["total = code * 2"], "'code' has the kind category"),
        (["total -> quantity"], "has no entry that data.min_count=5 rows share"),
    ],
)
def test_a_rule_that_cannot_hold_is_named(rules, message):
    with pytest.raises(FedgenError, match=message):
        declared(
            orders(120)[["code", "ordered", "shipped", "quantity", "total", "origin", "miles"]],
            *rules,
        )


def test_under_privacy_orders_and_formulas_hold_without_counts_and_lookups_are_refused():
    def rules(text):
        return read_private_rules(compose(["data=table", "privacy=dp", f"data.rules={text}"]))

    with pytest.raises(FedgenError, match="'code -> label' needs exact counts"):
        rules("code -> label")
    frame = orders(300)
    holding = with_headers(
        rules("[ordered < shipped < delivered, total = quantity * `unit price`]"), list(frame)
    )
    schema = FoundRules(holding).added_to(declared(frame), compose(["data=table"]).data)
    rows = model_of(schema).sample(500, seed=0)
    assert set(broken(rows)) == {"gaps", "label", "miles"} and (rows.ordered < rows.shipped).all()


def test_fedgen_schema_lists_the_rules_in_words(tmp_path, capsys):
    frame = orders(300)[["ordered", "shipped"]]
    frame.assign(kg=np.arange(300) % 40, g=np.arange(300) % 40 * 1000).to_csv(
        tmp_path / "a.csv", index=False
    )
    assert main(["schema", str(tmp_path / "a.csv"), "data.rules=g = 1000 * kg"]) == 0
    said = capsys.readouterr().out
    assert "g is computed as 1000 * kg. (declared)" in said
    assert "shipped is never before ordered. (found)" in said
