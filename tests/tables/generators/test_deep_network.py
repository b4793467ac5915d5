import numpy as np
import pandas as pd
import pytest
import torch
from clinics import agree
from scipy.stats import ks_2samp

import fedgen
from fedgen import FedgenError
from fedgen.compute import seeded
from fedgen.config.compose import compose
from fedgen.coordinator.resolve import resolve
from fedgen.learning.examples import Batch
from fedgen.learning.pooled import train_on_gradients
from fedgen.learning.spec import ModelSpec
from fedgen.runs.migrations import current_options
from fedgen.runs.trained import wrap
from fedgen.tables.generators.autoregressive import Autoregressive
from fedgen.tables.models.deep import DeepNade
from fedgen.tables.models.histograms import coarse_histogram
from fedgen.tables.read import read_table

STAGE = compose(["data=table", "generator.model.hidden=16"]).generator
SOAP = ["strategy.name=soap", "generator.rounds=40", "generator.learning_rate=0.08"]
SPEC = ModelSpec.of(STAGE)


def orders(rows):
    """Each kind has its own prices, most orders are paid in full, and most are sent home."""
    rng = np.random.default_rng(0)
    kind, towns = rng.integers(3, size=rows), rng.integers(40, size=(2, rows))
    price = (10**kind * rng.uniform(1, 2, rows)).round(2)
    return pd.DataFrame(
        {
            "kind": np.array(["pen", "book", "desk"])[kind],
            "home": [f"town {town}" for town in towns[0]],
            "price": price,
            "paid": np.where(rng.random(rows) < 0.7, price, (price * rng.random(rows)).round(2)),
            "sent": [f"town {town}" for town in np.where(rng.random(rows) < 0.8, *towns)],
            "tip": np.where(rng.random(rows) < 0.5, np.nan, rng.normal(5, 1, rows).round(1)),
        }
    )


@pytest.fixture(scope="module")
def schema_and_rows():
    schema = agree(frame := orders(1000))
    return schema, schema.encode(read_table(frame))


def trained(schema, rows, context=0, stage=STAGE, seed=0):
    with seeded(seed):
        model = Autoregressive(schema, ModelSpec.of(stage).parsed_options(), context)
        train_on_gradients(model, rows, stage)
    return model


def samples_of(frame, count):
    schema = agree(frame, find_rules=False)
    return wrap(SPEC, trained(schema, schema.encode(read_table(frame)))).sample(count, seed=0)


@pytest.fixture(scope="module")
def model(schema_and_rows):
    return trained(*schema_and_rows)


def assert_like_orders(rows):
    scale = rows["price"] / rows["kind"].map({"pen": 1, "book": 10, "desk": 100})
    assert scale.between(0.95, 2.1).mean() > 0.9
    assert (rows["paid"] == rows["price"]).mean() == pytest.approx(0.7, abs=0.08)
    assert (rows["sent"] == rows["home"]).mean() == pytest.approx(0.8, abs=0.08)
    assert rows["tip"].isna().mean() == pytest.approx(0.5, abs=0.05)


def test_it_learns_a_categorys_own_range_and_columns_that_often_repeat_another(model):
    assert_like_orders(wrap(SPEC, model).sample(2000, seed=0))


def test_a_condition_or_a_gap_follows_a_later_column_that_repeats_it(model):
    synthesizer = wrap(SPEC, model)
    rows = synthesizer.sample(200, where={"paid": slice(150, 160), "sent": "town 7"}, seed=0)
    assert rows["paid"].between(150, 160).all() and (rows["kind"] == "desk").mean() > 0.9
    assert (rows["home"] == "town 7").mean() > 0.5
    real = orders(300)
    assert (synthesizer.fill(real.assign(home=None), seed=0)["home"] == real["home"]).mean() > 0.5


def test_the_chances_of_each_prediction_are_those_of_its_draws(model):
    with seeded(0), torch.no_grad():
        state, row = model.start(4000), model.generate(1, {})[0]
        for position, column in enumerate(model.columns):
            prediction = model.predict(position, state)
            chances = prediction.chances(torch.arange(column.size)[None])[0]
            codes = prediction.draw(torch.arange(4000) / 4000).long()
            assert (codes.bincount(minlength=column.size) / 4000 - chances).abs().max() < 0.003
            assert prediction.place(codes).long().equal(codes)
            state = model.advance(position, state, row[position].expand(4000))


def test_rows_follow_the_context_that_they_are_given(schema_and_rows):
    schema, rows = schema_and_rows
    with seeded(0):
        stage = compose(["data=table", "generator.model.hidden=16", *SOAP]).generator
        drawn = trained(schema, rows, 3, stage).generate_after(rows.features[:, :3], {})
    assert drawn[:, :3].equal(rows.features[:, :3])
    assert_like_orders(schema.decode(drawn))


def test_categories_go_ahead_of_measurements_unless_the_model_is_an_older_one(schema_and_rows):
    schema, options = schema_and_rows[0], SPEC.parsed_options()
    names = [column.name for column in Autoregressive(schema, options).columns]
    assert names == ["kind", "home", "sent", "price", "paid", "tip"]
    stored = type(options)(**options.model_dump(exclude={"categories_first"}))
    assert Autoregressive(schema, stored).order == list(range(6))


@pytest.mark.parametrize("sites", [1, 200])
def test_the_last_correction_brings_each_number_back_to_its_histogram(sites):
    schema = agree(frame := orders(6000))
    rows = schema.encode(read_table(frame))

    def errors():
        drawn = schema.decode(model.draw(20_000).features).fillna({"tip": -1})
        return [
            ks_2samp(drawn[name], frame[name].fillna(-1)).statistic for name in ("price", "tip")
        ]

    with seeded(0), torch.no_grad():
        model = Autoregressive(schema, SPEC.parsed_options()).eval()
        for head in model.heads:
            head.linear.bias.normal_(0, 0.1)
        assert model.refit_steps() == 1 and min(errors()) > 0.03
        sums = [
            model.sums(rows.subset(of_site), 0, 5) for of_site in torch.arange(6000).chunk(sites)
        ]
        model.refit(
            {name: sum(of_site[name] for of_site in sums) for name in model.zero_sums(0)}, 0
        )
        assert max(errors()) < 0.02


def test_the_last_correction_leaves_a_rare_outcome_alone():
    rng = np.random.default_rng(0)
    values, is_rare = rng.normal(size=(2, 6000)).round(2), rng.random((2, 6000)) < 0.01
    filled = {"seldom": np.where(is_rare[0], values[0], np.nan)}
    schema = agree(
        frame := pd.DataFrame(filled | {"mostly": np.where(is_rare[1], np.nan, values[1])})
    )
    rows = schema.encode(read_table(frame))
    with seeded(0):
        model = Autoregressive(schema, SPEC.parsed_options()).eval()
        sums = [model.sums(rows.subset(of_site), 0, 5) for of_site in torch.arange(6000).chunk(100)]
        model.refit(
            {name: sum(of_site[name] for of_site in sums) for name in model.zero_sums(0)}, 0
        )
        drawn = schema.decode(model.draw(20_000).features)
    assert drawn.isna().mean().to_numpy() == pytest.approx(frame.isna().mean(), abs=0.002)


@pytest.mark.slow
@pytest.mark.parametrize("keys", [[], ["data.person=customer"]])
def test_a_large_table_trains_to_the_end_with_or_without_people(keys):
    frame = orders(5400)[["kind", "price"]].assign(customer=np.arange(5400) // 3)
    sites = [frame[start : start + 1800] for start in (0, 1800, 3600)]
    short = ["generator.rounds=2", "generator.strategy.name=soap", "generator.model.hidden=8"]
    drawn = fedgen.fit(sites, *short, *keys, seed=0).sample(1000, seed=0)
    assert ks_2samp(drawn["price"], frame["price"]).statistic < (0.3 if keys else 0.06)


def test_a_sites_histogram_does_not_show_where_its_outermost_rows_lie(schema_and_rows):
    column = schema_and_rows[0].by_name["price"]
    codes = torch.arange(10, 30)
    moved = torch.cat([torch.zeros(4).long(), codes[4:-4], torch.full((4,), column.missing)])
    histogram = coarse_histogram(codes, column, 5)
    assert histogram.equal(coarse_histogram(moved, column, 5))
    assert float(histogram.sum()) == pytest.approx(20)
    assert not coarse_histogram(codes[:4], column, 5).any()


def test_a_small_narrow_table_keeps_the_size_of_its_one_relation():
    rng = np.random.default_rng(0)
    age = rng.integers(20, 90, 300)
    frame = pd.DataFrame({"age": age, "stays": 1 + rng.poisson(np.where(age > 55, 3, 0.3))})
    schema = agree(frame)
    drawn = wrap(SPEC, trained(schema, schema.encode(read_table(frame)))).sample(3000, seed=0)
    real, sampled = (np.ptp(t["stays"].groupby(t["age"] > 55).mean()) for t in (frame, drawn))
    assert sampled > 0.75 * real


def test_a_small_group_and_a_treatment_keep_their_effects():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(rng.choice(["a", "b"], (1500, 6))).add_prefix("noise")
    frame["rare"] = rng.choice(["no", "yes"], 1500, p=[0.96, 0.04])
    frame["arm"] = rng.choice(["no", "yes"], 1500)
    risk = 1.5 * (frame["rare"] == "yes") - 0.6 * (frame["arm"] == "yes")
    frame["days"] = (500 * rng.exponential(np.exp(-risk))).round()
    frame["died"] = 1 * (rng.logistic(size=1500) < risk)
    drawn = samples_of(frame, 20_000)

    def effects(rows, cause):
        outcomes = rows[["days", "died"]].rank(pct=True)
        return outcomes.groupby(rows[cause]).mean().diff().iloc[1].to_numpy()

    for cause in ("rare", "arm"):
        assert effects(drawn, cause) == pytest.approx(effects(frame, cause), rel=0.15)


def test_a_count_and_a_rounded_reading_follow_their_cause_in_their_common_values_too():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(rng.normal(size=(800, 7)).round(1)).add_prefix("x")
    frame["visits"] = rng.poisson(np.exp(2.2 + 0.25 * frame["x0"]))
    pressure = rng.normal(130 + 5 * frame["x0"], 15)
    frame["pressure"] = np.where(rng.random(800) < 0.7, pressure.round(-1), pressure.round())
    drawn = samples_of(frame, 10_000)
    outcomes = ["visits", "pressure"]
    real, sampled = (np.polyfit(rows["x0"], rows[outcomes], 1)[0] for rows in (frame, drawn))
    assert sampled == pytest.approx(real, rel=0.12)


def test_what_raises_an_amount_does_not_make_its_zero_rarer():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(rng.normal(size=(150, 7)).round(1)).add_prefix("x")
    amounts = rng.lognormal(5 + frame["x0"], 0.5).round(2)
    frame["cost"] = np.where(rng.random(150) < 0.3, 0, amounts)
    drawn = samples_of(frame, 5000)
    assert abs(drawn["x0"].corr(drawn["cost"] == 0)) < 0.1


def test_a_small_wide_table_keeps_a_relation_that_nearly_always_holds():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(rng.choice(list("abcd"), (400, 15))).add_prefix("noise")
    frame["ward"] = rng.choice(["heart", "other"], 400)
    frame["scan"] = np.where((frame["ward"] == "heart") ^ (rng.random(400) < 0.02), "yes", "no")
    drawn = samples_of(frame, 5000)
    real, sampled = (
        ((t["ward"] == "heart") == (t["scan"] == "yes")).mean() for t in (frame, drawn)
    )
    assert sampled == pytest.approx(real, abs=0.02)


def test_chance_pairs_of_two_columns_with_many_values_are_not_learned():
    rng = np.random.default_rng(0)
    part, quantity = rng.integers(100, size=1500), rng.integers(1, 20, 1500)
    frame = pd.DataFrame({"part": [f"P{number}" for number in part], "quantity": quantity})
    drawn = samples_of(frame, 5000)
    shuffled = drawn.assign(quantity=rng.permutation(drawn["quantity"]))
    copies, by_chance = (len(rows.merge(frame.drop_duplicates())) for rows in (drawn, shuffled))
    assert copies < 1.08 * by_chance


def test_a_small_wide_table_learns_little_from_chance():
    rng = np.random.default_rng(0)
    seen, unseen = (pd.DataFrame(rng.normal(size=(200, 20)).round(2)).add_prefix("c") for _ in "ab")
    schema = agree(seen)
    seen, unseen = (schema.encode(read_table(frame)) for frame in (seen, unseen))

    def advantage(model):
        (objective,) = model.objectives()
        first, second = (objective.loss(Batch(e.features, e.labels)).mean() for e in (unseen, seen))
        return (first - second).item()

    # Plain regressions of the means and spreads would gain 2 nats on the rows that they have seen.
    untrained = Autoregressive(schema, SPEC.parsed_options())
    assert advantage(trained(schema, seen)) - advantage(untrained) < 0.8


def test_a_model_that_was_stored_without_the_direct_path_has_none(schema_and_rows):
    stored = {key: value for key, value in SPEC.options.items() if key != "direct"}
    options = Autoregressive.Options(**current_options("autoregressive", stored))
    assert "direct.weight" not in Autoregressive(schema_and_rows[0], options).state_dict()


@pytest.mark.parametrize("context", [0, 3])
def test_a_wide_table_is_sampled_by_the_chances_that_it_is_trained_on(context):
    frame = pd.DataFrame(np.random.default_rng(0).choice(["a", "b"], (60, 40))).add_prefix("c")
    schema = agree(frame, find_rules=False)
    rows = schema.encode(read_table(frame))
    with seeded(0), torch.no_grad():
        model = Autoregressive(schema, SPEC.parsed_options(), context)
        model.heads[0].linear.weight.normal_()
        model.direct.weight.normal_(0, 0.1)
        state, loss = model.start(len(rows)), 0
        for position, cells in enumerate(rows.features.T):
            if position >= context:
                loss -= model.predict(position, state).chances(cells[:, None].long())[:, 0].log()
            state = model.advance(position, state, cells)
        expected = model.objectives()[0].loss(Batch(rows.features, rows.labels))
    assert model.kept.min() < 1
    torch.testing.assert_close(loss, expected, atol=0.02, rtol=0)


@pytest.mark.parametrize("depth", [0, 2])
def test_a_context_adds_nothing_to_the_loss(schema_and_rows, depth, monkeypatch):
    monkeypatch.setattr("fedgen.tables.models.deep._MOST_SHARPENING", 0)  # So both start alike.
    schema, rows = schema_and_rows
    options = SPEC.parsed_options().model_copy(update={"depth": depth})
    tips = schema.model_copy(update={"columns": schema.columns[-1:]})
    after, alone = (
        model.objectives()[0].loss(Batch(rows.features[:, -len(model.columns) :], rows.labels))
        for model in (Autoregressive(schema, options, 5), Autoregressive(tips, options))
    )
    torch.testing.assert_close(after, alone, atol=0.05, rtol=0)


@pytest.mark.parametrize(
    ("typed", "expected"),
    [
        ("generator.rounds=200", ("forecast", 2)),
        ("strategy.name=soap", ("soap", 2)),
        ("data.person=id", ("soap", 2)),
        ("strategy.name=median", ("median", 0)),
        ("strategy.name=fedavg generator.model.depth=1", ("fedavg", 1)),
        ("generator=autoregressive privacy=dp", ("fedsgd", 0)),
    ],
)
def test_another_strategy_than_soap_brings_the_shallow_network(typed, expected):
    stage = compose(["data=table", *typed.split()]).generator
    assert (stage.strategy.name, stage.model["depth"]) == expected


@pytest.mark.parametrize(
    ("typed", "rounds"), [("", 16), ("strategy.name=soap", 85), ("data.person=id", 85)]
)
def test_one_step_a_round_brings_more_rounds(typed, rounds):
    assert compose(["data=table", *typed.split()]).generator.rounds == rounds


@pytest.mark.parametrize(
    ("columns", "typed", "rounds"), [(5, "", 48), (6, "", 16), (2, "generator.rounds=16", 16)]
)
def test_a_narrow_table_gets_more_rounds_unless_they_are_set(
    schema_and_rows, columns, typed, rounds
):
    schema = schema_and_rows[0]
    schema = schema.model_copy(update={"columns": schema.columns[:columns]})
    settings = resolve(compose(["data=table", *typed.split()]), schema, 1000)
    assert settings.generator.rounds == rounds
    assert resolve(settings, schema, 1000) == settings


@pytest.mark.parametrize(
    ("numbers", "times_the_rows", "partial", "rounds"),
    [(12, 6, (), 48), (11, 6, (), 16), (12, 1, (), 16), (6, 1, ("0",), 48)],
)
def test_many_numbers_or_an_absent_column_bring_more_rounds(
    schema_and_rows, numbers, times_the_rows, partial, rounds
):
    schema = schema_and_rows[0]
    price = schema.by_name["price"]
    counts = tuple(times_the_rows * count for count in price.counts)
    columns = [price.model_copy(update={"name": str(n), "counts": counts}) for n in range(numbers)]
    schema = type(schema)(columns=columns, partial=partial)
    assert resolve(compose(["data=table"]), schema, 1000).generator.rounds == rounds


def test_privacy_refuses_the_deep_network():
    with pytest.raises(FedgenError, match=r"cannot cover generator\.model\.depth"):
        compose(["data=table", "privacy=dp", "generator=autoregressive", "generator.model.depth=2"])


@pytest.mark.parametrize(
    ("epoch", "keys", "expected"),
    [
        (10, "", [100]),
        (10, "data.min_count=300", [300]),
        (250, "generator.rows_per_round=50 generator.batch_size=120", [84, 83]),
    ],
)
def test_no_part_of_a_sites_rows_is_under_its_floor(epoch, keys, expected, tmp_path, monkeypatch):
    sizes, loss = [], DeepNade._loss
    monkeypatch.setattr(DeepNade, "rows_an_epoch", epoch)
    monkeypatch.setattr(DeepNade, "_loss", lambda m, b: sizes.append(len(b.labels)) or loss(m, b))
    job = ["generator.rounds=1", "strategy.name=soap", "evaluation.generator=false", *keys.split()]
    site = orders(1000)[["kind", "price"]]
    fedgen.run(*job, "data.holdout=0", f"output_dir={tmp_path}", sites=[site])
    # An epoch is a share of the schema's row count, which is blurred.
    assert sizes == (pytest.approx(expected, rel=0.04) if expected[1:] else expected)


def share_near_a_thin_curve(seed):
    rng = np.random.default_rng(seed)
    along = rng.uniform(0, 1, 2000)
    frame = pd.DataFrame({"height": rng.normal(np.sin(11 * along), 0.004), "along": along}).round(4)
    schema = agree(frame)
    stage = resolve(compose(["data=table"]), schema, len(frame)).generator
    model = trained(schema, schema.encode(read_table(frame)), stage=stage, seed=seed)
    rows = wrap(ModelSpec.of(stage), model).sample(2000, seed=0)
    return ((rows["height"] - np.sin(11 * rows["along"])).abs() < 0.1).mean()


@pytest.mark.slow
def test_points_stay_on_a_thin_curve_with_several_branches():
    """Long steps miss a branch on some seeds only, so one seed would not show them."""
    assert np.mean([share_near_a_thin_curve(seed) for seed in range(4)]) > 0.91
