from datetime import date, datetime
from decimal import Decimal

import numpy as np
import pandas as pd
import pytest

from fedgen import FedgenError
from fedgen.tables.kinds import CATEGORY, ID, INTEGER
from fedgen.tables.read import column_specs, read_table

NAMES = [f"{a} {b}" for a in ("Ana", "Bo", "Émile", "Di", "Ed", "Flo") for b in "KLMNOPQ"]
RNG = np.random.default_rng(0)
CODES = np.arange(100) * 7919 + 10**7


def column(values, header="x", **spec):
    table = read_table(pd.DataFrame({header: values}), {header: spec} if spec else None)
    return table.kinds[header], table.frame[header]


@pytest.mark.parametrize(
    ("header", "values"),
    [
        ("PatientID", np.repeat([11, 12, 13], 20)),
        ("patientunitstayid", RNG.choice(10**6, 100, replace=False)),
        ("surname", ["Ng", "Roy"] * 30),
        ("patient", [f"P{n % 12}" for n in range(120)]),
        ("x", NAMES * 8),
        ("x", ["a@example.org", "b@example.org"] * 30),
        ("x", [f"K-{n}" for n in range(40)]),
        ("x", np.arange(100)),
        ("x", RNG.integers(10**9, 10**10, 100)),
        ("x", [f"+4917012345{n % 5}" for n in range(50)]),
        ("notes", [f"fell on day {n % 60}" for n in range(600)]),
        ("address", ["1 High St", "2 Low Rd"] * 30),
        ("InvoiceNo", [*(str(536000 + n // 3) for n in range(300)), "C536379"]),
        ("x", np.repeat(CODES + 4 * 10**15, 20)),
        *(
            (header, np.repeat(CODES, 5))
            for header in ("patient_nbr", "USUBJID", "loan_num", "PAN", "credit_card", "nhs")
        ),
        *((header, ["Ng", "Roy"] * 30) for header in ("name_last", "pt_name", "CUST_NM")),
        *(
            (header, NAMES * 100)
            for header in ("beneficiary_name", "cardholder", "provider_name", "ward nurse")
        ),
    ],
    ids=lambda value: str(value)[:12],
)
def test_identifiers_names_and_free_text_are_found_even_when_repeated(header, values):
    assert column(values, header)[0] == "id"


@pytest.mark.parametrize(
    ("header", "values", "kind"),
    [
        ("income", RNG.choice(10**6, 200, replace=False), "integer"),
        ("year", np.arange(1950, 2020), "integer"),
        ("num", [0, 1, 2] * 30, "integer"),
        ("num_children", np.arange(600) % 60, "integer"),
        ("encounter_num", np.arange(600) % 60, "integer"),
        ("credit_card", ["yes", "no"] * 30, "category"),
        ("seen", np.repeat(CODES + 17 * 10**8, 5), "integer"),
        ("seen", np.repeat(np.arange(50) + 202401311500, 5), "date"),
        ("price", np.repeat(CODES * 1000, 5), "integer"),
        ("product_name", NAMES * 100, "category"),
        ("owner", ["First Owner", "Second Owner"] * 30, "category"),
        ("store_id", ["a", "b", "c"] * 30, "category"),
        ("drug_name", ["aspirin", "statin"] * 30, "category"),
        ("address", ["urban", "rural"] * 30, "category"),
        ("x", list("abcdefghijk"), "category"),
        ("x", ["1", "2", "3", "4+"] * 30, "category"),
        ("x", ["5 mg", "10 mg"] * 30, "category"),
        ("x", ["CAD 101", "CAD 201"] * 30, "category"),
        ("x", ["008.45", "250.01"] * 30, "category"),
        ("x", ["1.2.10", "1.3.11"], "category"),
        ("x", pd.Categorical([1, 2, 1]), "category"),
        ("x", [True, False], "category"),
        ("x", [None, None], "empty"),
        ("x", ["NA", "NA"], "empty"),
    ],
    ids=lambda value: str(value)[:12],
)
def test_ordinary_columns_are_not(header, values, kind):
    assert column(values, header)[0] == kind


@pytest.mark.parametrize(
    ("cell", "value"),
    [
        ("1 234,5", 1234.5),
        ("1'234.5", 1234.5),
        ("12,34,567", 1234567),
        ("\u22123.5", -3.5),
        ("3.5-", -3.5),
        ("12,5 €", 12.5),
        ("15%", 15),
        ("$ -", 0),
        ("1.5E-3", 0.0015),
        (".5", 0.5),
        (Decimal("2.50"), 2.5),
        (np.float32(0.1), 0.1),
        (str(2**60 + 1), 2**60 + 1),
        ("Jan 5th, 2024", datetime(2024, 1, 5)),
        ("05JAN2024", datetime(2024, 1, 5)),
        ("1/13/2024 12:05 AM", datetime(2024, 1, 13, 0, 5)),
        ("2024-01-05T23:30:00+02:00", datetime(2024, 1, 5, 23, 30)),
        (pd.Timestamp("2024-01-05 23:30", tz="Asia/Tokyo"), datetime(2024, 1, 5, 23, 30)),
        ("2024-03-17 03:40:54 CET", datetime(2024, 3, 17, 3, 40, 54)),
        ("17Mar2024:03:40:54", datetime(2024, 3, 17, 3, 40, 54)),
        ("17-Mar-24 03.40.54 PM", datetime(2024, 3, 17, 15, 40, 54)),
        ("17. 03. 2024", datetime(2024, 3, 17)),
        ("Sun 17.03.24", "Sun 17.03.24"),
        ("31.12.65", datetime(1965, 12, 31)),
        (date(9999, 12, 31), datetime(9999, 12, 31)),
    ],
    ids=str,
)
def test_spellings_of_numbers_and_dates(cell, value):
    assert column([cell])[1][0] == value


def test_numbered_days_are_dates_if_the_digits_or_the_header_say_so():
    for cell in ("20240131", 20240131, "45322"):
        assert column([cell], "visit_date")[1][0] == datetime(2024, 1, 31)
        assert column([cell])[0] == ("integer" if cell == "45322" else "date")
    assert column([45322], "sales_to_date")[0] == column([20240131], "date", min=0)[0] == "integer"


def test_dates_as_pandas_and_spreadsheets_write_numbers():
    assert column(["20240131.0", None])[1][0] == datetime(2024, 1, 31)
    assert column(["45322.4375"], kind="date")[1][0] == datetime(2024, 1, 31, 10, 30)
    assert column(["45322.4375"], "sales_to_date")[0] == "number"


def test_nobody_is_born_in_the_future():
    soon = date.today().year + 3
    for header, year in (("dob", soon - 100), ("expected_birth", soon), ("expires", soon)):
        assert column([f"25/03/{soon % 100}"], header)[1][0] == datetime(year, 3, 25)


def test_short_dates_that_may_start_with_the_year_are_warned_of(caplog):
    column(["31-01-24", "15-02-24", "02-11-23"])
    assert column(["24-01-31"], format="%y-%m-%d")[1][0] == datetime(2024, 1, 31)
    assert not caplog.text
    column(["24-01-31", "24-02-15", "23-11-02"])
    assert "If the year comes first" in caplog.text


@pytest.mark.parametrize("dtype", ["int32[pyarrow]", "int64[pyarrow]", "uint64[pyarrow]"])
def test_arrow_integers(dtype):
    assert column(pd.array([3, None, 3], dtype))[1].sum() == 6


def test_a_declaration_overrides_the_guess(caplog):
    assert column(NAMES, "name", kind="category")[0] == "category"
    assert column([1.0, None], kind="category")[1].tolist() == ["1", None]
    assert column([[1], [2]], kind="drop")[0] == "drop"
    assert column(["1", "2", "<5"], kind="number")[1].count() == 2
    assert "1 cells are not a number" in caplog.text
    with pytest.raises(FedgenError, match="cannot be read as a date"):
        column(["a", "b"], kind="date")


@pytest.mark.parametrize(
    ("columns", "message"),
    [
        ({"agee": {"kind": "id"}}, "Did you mean 'age'"),
        ({"age": {"kind": "text"}}, r"data\.columns\.age\.kind"),
        ({"age": {"kind": "integer", "min": 5, "max": 1}}, "min is above max"),
        ({"age": {"kind": "date", "format": "DD/MM/YYYY"}}, "%d/%m/%Y"),
        ({"age": {"kind": "number", "values": [1]}}, "kind category"),
    ],
)
def test_a_bad_declaration_is_refused(columns, message):
    with pytest.raises(FedgenError, match=message):
        read_table(pd.DataFrame({"age": [1]}), columns)


def test_declared_bounds_may_be_text():
    specs = column_specs({"A": {"min": "2"}, "b": {"kind": "date", "max": "2024-01-31"}})
    assert (specs["a"].min, specs["b"].max) == (2.0, datetime(2024, 1, 31))


def test_too_many_categories_and_nested_values_are_refused():
    with pytest.raises(FedgenError, match="limit is 50,000"):
        column(np.arange(50_001), kind="category")
    with pytest.raises(FedgenError, match="nested"):
        column([[1], [2]])


def test_a_site_reads_its_rows_again_under_the_agreed_names_and_kinds():
    table = read_table(pd.DataFrame({"WARD ": ["10", "NA", "1.50"], "area": "NA", "extra": 1}))
    assert table.kinds == {"WARD": "number", "area": "empty", "extra": "integer"}
    agreed = table.take(np.array([2, 1])).as_kinds({"Area": CATEGORY, "ward": CATEGORY, "name": ID})
    expected = {"Area": ["NA", "NA"], "ward": ["1.50", "NA"], "name": [None, None]}
    assert agreed.frame.to_dict("list") == expected
    with pytest.raises(FedgenError, match="no column 'age'"):
        table.as_kinds({"age": INTEGER})


def test_strata_never_name_an_identifier():
    frame = pd.DataFrame({"name": NAMES * 10, "sex": ["m", "f", None] * 140, "kg": RNG.random(420)})
    table = read_table(frame)
    drawn = table.strata(None, RNG)
    assert (drawn.names, drawn.codes[:3].tolist()) == (("(missing)", "f", "m"), [2, 1, 0])
    assert all(name.startswith("group") for name in table.strata("Name", RNG).names)
    assert np.bincount(table.strata("kg", RNG).codes).tolist() == [42] * 10


def test_a_declared_kind_does_not_hide_mixed_units(caplog):
    assert column(["70 kg", "154 lbs"], kind="number")[1].tolist() == [70, 154]
    assert "mixes kg and lb" in caplog.text


@pytest.mark.parametrize("way", ["CAD {:.2f}", "{:.2f} kr", "{:010.2f}"])
def test_amounts_are_not_identifiers(way):
    amounts = [2137.25 + n for n in range(40)]
    assert column([way.format(amount) for amount in amounts])[1].tolist() == amounts


@pytest.mark.parametrize(("header", "numbers"), [("x", CODES), ("drg_code", range(100, 200))])
def test_one_lettered_code_among_numeric_codes_is_a_code(header, numbers):
    cells = [*map(str, np.repeat(numbers, 3)), "V89.03"]
    kind, values = column(cells, header)
    assert kind == CATEGORY and values.tolist() == cells


@pytest.mark.parametrize(
    "measured",
    [np.repeat(range(90, 180), 3), CODES, np.repeat(range(20_000, 90_000, 500), 3)],
    ids=["short", "all different", "round"],
)
@pytest.mark.parametrize("slip", ["I20", "12O", "V89.03"])
def test_a_slip_among_measurements_is_an_error(measured, slip):
    with pytest.raises(FedgenError, match=f"'{slip}' cannot be read as a number"):
        column([*map(str, measured), slip])
