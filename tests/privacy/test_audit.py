import pytest
from privacy_audit import audit

pytestmark = pytest.mark.slow


def test_planted_people_are_found_without_noise_and_not_with_it():
    job = ["privacy.epsilon=0.3"]
    assert audit(job, runs=3)["bound"] < 0.3
    assert audit(["privacy.epsilon=1"], runs=3, no_noise=True)["bound"] > 1
