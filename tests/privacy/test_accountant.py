import json
import math
import shutil
from pathlib import Path

import pytest
from opacus.accountants import PRVAccountant
from scipy.stats import norm

from fedgen import FedgenError
from fedgen.config.settings import PrivacySettings
from fedgen.privacy.accountant import Release, epsilon_of, gaussian_noise
from fedgen.privacy.budget import epsilon_spent, noise_for, share_of, training_noise
from fedgen.privacy.ledger import Ledger

STORED = Path(__file__).parents[1] / "stored" / "1" / "interrupted-private"


def budget(epsilon):
    return PrivacySettings(name="dp", epsilon=epsilon, delta=1e-5)


def test_gaussian_releases_have_the_exact_epsilon():
    epsilon = epsilon_of([Release(5.0), Release(5.0, steps=3)], 1e-5, about=2)
    mu = 2 / 5
    delta = norm.cdf(mu / 2 - epsilon / mu) - math.exp(epsilon) * norm.cdf(-mu / 2 - epsilon / mu)
    assert delta == pytest.approx(1e-5, rel=1e-5)
    assert gaussian_noise(epsilon, 1e-5) == pytest.approx(1 / mu)


@pytest.mark.filterwarnings("ignore:Optimal order", "ignore:divide by zero")
@pytest.mark.parametrize(
    ("history", "about"),
    [([(8.0, 1.0, 1), (7.0, 0.1, 240)], 1), ([(0.9, 0.05, 30), (2.0, 0.5, 3)], 4)],
)
def test_sampled_releases_lie_within_the_bounds_of_opacus(history, about):
    accountant = PRVAccountant()
    accountant.history = history
    upper = accountant.get_epsilon(1e-5, eps_error=0.01)
    assert upper - 0.021 < epsilon_of([Release(*one) for one in history], 1e-5, about=about) < upper


def test_a_loss_beyond_the_grid_is_never_taken_for_a_small_one():
    assert epsilon_of([Release(0.5, 0.5, 100)], 1e-5, about=1) == float("inf")


@pytest.mark.parametrize("epsilon", [0.1, 3.0, 50.0])
def test_shares_and_training_use_the_budget_and_no_more(epsilon):
    privacy = budget(epsilon)
    schema = (Release(noise_for(0.1, privacy), delta=1e-6), Release(noise_for(0.2, privacy)))
    assert share_of(epsilon_spent(schema, privacy), privacy) == pytest.approx(0.3)
    for rest in (
        Release(noise_for(0.7, privacy)),
        Release(training_noise(schema, 8, privacy), 0.1, 8),
    ):
        assert 0.99 * epsilon < epsilon_spent([*schema, rest], privacy) <= epsilon


def test_thresholds_cannot_take_all_of_delta(tmp_path):
    ledger = Ledger(tmp_path, "run", budget(3))
    with ledger.opened(), pytest.raises(FedgenError, match="past its privacy"):
        ledger.record("values", [Release(1e4, delta=1e-5)])


def test_a_ledger_of_the_first_release_keeps_what_it_has_spent(tmp_path):
    old = Path(shutil.copy(next(STORED.glob(".fedgen-sites/*/1/privacy-ledger/*.json")), tmp_path))
    before, ledger = (
        json.loads(old.read_text())["epsilon_spent"],
        Ledger(tmp_path, old.stem, budget(90)),
    )
    with ledger.opened():
        ledger.record("more", [Release(100.0)])
    with ledger.opened():
        assert ledger.spent == before
        assert sum(r.delta for cost in ledger.replies.values() for r in cost) == 0.5e-5
