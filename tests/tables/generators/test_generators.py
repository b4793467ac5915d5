import numpy as np
import pandas as pd
import pytest
import torch
from clinics import agree, clinic

import fedgen
from fedgen import FedgenError, fit
from fedgen.compute import seeded
from fedgen.config.compose import compose
from fedgen.learning.examples import Batch
from fedgen.learning.spec import ModelSpec
from fedgen.learning.training import Plan, train
from fedgen.runs.trained import wrap
from fedgen.tables.models import modes
from fedgen.tables.models.conditions import Condition
from fedgen.tables.models.draws import quasi_random_uniforms
from fedgen.tables.models.modes import ModeCoder
from fedgen.tables.read import read_table
from fedgen.tables.sample import synthesizer as tables


def built(kind, frame, **settings):
    schema = agree(frame, **settings)
    stage = compose(["data=table", f"generator={kind}", "generator.model.hidden=32"]).generator
    spec = ModelSpec.of(stage)
    with seeded(kind):
        return spec, spec.build(schema).eval(), schema.encode(read_table(frame))


def two_groups(rows=400):
    rng = np.random.default_rng(0)
    is_big = rng.random(rows) < 0.3
    sizes = rng.normal(np.where(is_big, 100, 10), 2).round(1)
    return pd.DataFrame({"size": sizes, "group": np.where(is_big, "big", "small")})


def test_tvae_learns_two_groups():
    spec, model, examples = built("tvae", two_groups())
    with seeded(0):
        train(model, examples, Plan(40, 100, (0.01, 0.0)))
    for group, size in (("big", 100), ("small", 10)):
        sample = wrap(spec, model).sample(200, where={"group": group}, seed=0)
        assert set(sample["group"]) == {group}
        assert sample["size"].median() == pytest.approx(size, abs=15)


def test_ctgan_learns_to_obey_its_conditions_and_samples_them_at_their_true_rates():
    spec, model, examples = built("ctgan", two_groups())
    with seeded(0):
        train(model, examples, Plan(15, 100, (0.02, 0.0)))
        assert len(model.generate(1000, {1: Condition.of_codes(0)})) > 900
    share = (wrap(spec, model).sample(2000, seed=0)["group"] == "big").mean()
    assert share == pytest.approx((two_groups()["group"] == "big").mean(), abs=0.05)


def test_a_small_table_is_not_learned_by_heart():
    frame = clinic(150, 1)[["age", "height", "weight", "sex", "bill", "pulse", "admitted"]]
    _, model, examples = built("autoregressive", frame)
    unseen = model.schema.encode(read_table(clinic(1000, 2)))

    def losses():
        loss = model.objectives()[0].loss
        return np.array(
            [loss(Batch(e.features, e.labels)).mean().item() for e in (examples, unseen)]
        )

    before = losses()
    with seeded(0):
        train(model, examples, Plan(200, 256, (0.01, 0.0)))
    gain_on_own, gain_on_unseen = before - losses()
    assert gain_on_unseen > 0.5 * gain_on_own > 0.2


@pytest.mark.parametrize("kind", ["tvae", "ctgan"])
def test_a_generator_runs_federated_with_a_tiny_site_and_an_odd_batch(kind, tmp_path):
    quick = ["generator.rounds=2", "generator.local_epochs=1", "generator.model.hidden=16"]
    frames = [clinic(80, 1), clinic(1, 2)]
    model = fit(frames, f"generator={kind}", "generator.batch_size=33", *quick)
    sample = model.sample(300, seed=0)
    assert sample.dtypes.astype(str).equals(frames[0].dtypes.astype(str))
    assert sample["diagnosis"].notna().all() and sample["bill"].between(0, 5000).all()
    model.save(tmp_path / "m.safetensors")
    assert fedgen.load(tmp_path / "m.safetensors").sample(300, seed=0).equals(sample)


@pytest.mark.parametrize("kind", ["autoregressive", "tvae", "ctgan"])
@pytest.mark.parametrize("column", ["size", "group"])
def test_a_table_of_one_column_trains_at_a_batch_size_of_one(kind, column):
    spec, model, examples = built(kind, two_groups(30)[[column]])
    before = torch.cat([parameter.detach().flatten() for parameter in model.parameters()])
    train(model, examples.subset(torch.arange(3)), Plan(1, 1, (0.01, 0.01)))
    after = torch.cat([parameter.detach().flatten() for parameter in model.parameters()])
    assert after.isfinite().all() and not after.equal(before)
    assert wrap(spec, model).sample(5)[column].notna().all()


def test_modes_encode_rows_without_loss():
    frame = two_groups()
    frame.loc[::7, "size"] = np.nan
    schema = agree(frame)
    features, coder = schema.encode(read_table(frame)).features, ModeCoder(schema)
    with seeded(0):
        offsets, codes = coder.encode(features)
    assert not set(codes[frame["size"] > 50, 0].tolist()) & set(
        codes[frame["size"] < 50, 0].tolist()
    )
    assert coder.encode(features.flip(0))[1].flip(0).equal(codes)
    logits = coder.split(torch.zeros(len(frame), coder.width))[1]
    decoded = coder.decode(offsets, list(codes.T), logits)
    pd.testing.assert_frame_equal(schema.decode(decoded), schema.decode(features))


def test_sites_take_the_mixtures_from_the_server_and_do_not_fit_them_again(monkeypatch):
    fitted, fit_mixture = [], modes._fit_mixture
    monkeypatch.setattr(modes, "_fit_mixture", lambda c: fitted.append(c.name) or fit_mixture(c))
    fit([two_groups(), two_groups(300)], "generator=tvae", "generator.rounds=2", "runtime=local")
    assert fitted == ["size"]


def test_ctgan_draws_rare_categories_by_log_frequency_with_rows_that_hold_them():
    _, model, examples = built("ctgan", pd.DataFrame({"x": ["common"] * 1990 + ["rare"] * 10}))
    with seeded(0):
        batches = list(model.batches(examples, 495))
    assert [len(batch.labels) for batch in batches] == [500] * 4
    assert all(batch.features[:, 0].long().equal(batch.labels) for batch in batches)
    share = torch.cat([batch.labels for batch in batches]).double().mean()
    assert share == pytest.approx(np.log(11) / (np.log(11) + np.log(1991)), abs=0.03)


def test_where_gives_up_on_rows_that_the_model_never_makes(monkeypatch):
    spec, model, _ = built("tvae", two_groups())
    model.decoder[-1].bias.data[-4] = -100  # The logit of "big".
    monkeypatch.setattr(tables, "_PATIENCE", 5000)
    with pytest.raises(FedgenError, match=r"Only 0 of .* had the group"):
        wrap(spec, model).sample(5, where={"group": "big"})


def test_rows_with_unnamed_categories_keep_their_share_of_the_other_columns():
    towns = ["Delft"] * 200 + [f"town {number // 4}" for number in range(200)]
    frame = pd.DataFrame({"town": towns, "rural": [False] * 200 + [True] * 200})
    spec, model, examples = built("autoregressive", frame, columns={"town": {"kind": "category"}})
    with seeded(0):
        train(model, examples, Plan(20, 100, (0.02, 0.0)))
    sample = wrap(spec, model).sample(2000, seed=0)
    assert set(sample["town"]) == {"Delft"}
    assert sample["rural"].mean() == pytest.approx(0.5, abs=0.05)


def test_the_mlp_refuses_a_target_without_classes():
    spec = ModelSpec(role="downstream", kind="mlp")
    with pytest.raises(FedgenError, match=r"cannot predict data\.target=size"):
        spec.build(agree(two_groups(), target="size"))


@pytest.mark.parametrize("data", ["adult", "abalone"])
@pytest.mark.parametrize("kind", ["ctgan", "tvae"])
def test_the_studys_set_ups_compose(data, kind):
    experiment = f"experiment=ojica2024_{data}_{kind}"
    shards, pooled = (compose([experiment, f"partition={p}"]) for p in ("shard", "centralized"))
    assert (shards.data.name, shards.generator.name, shards.data.min_count) == (data, kind, 1)
    assert (shards.partition.num_clients, shards.generator.fraction) == (100, 0.1)
    assert (pooled.partition.num_clients, pooled.generator.keep_optimizer) == (1, True)


@pytest.mark.parametrize("columns", [3, 60])
def test_even_draws_are_uniform_and_unrelated(columns):
    with seeded(0):
        draws = quasi_random_uniforms(columns, 2048)
    assert draws.shape == (columns, 2048) and draws.min() >= 0 and draws.max() < 1
    errors = (draws.mean(1) - 0.5).abs().sort().values
    assert errors[:16].max() < 0.0003 and errors.max() < 0.03  # Only 16 columns are spread evenly.
    assert (draws.corrcoef() - torch.eye(columns)).abs().max() < 0.1
    assert torch.stack([draws[0, 1:], draws[0, :-1]]).corrcoef()[0, 1].abs() < 0.1
