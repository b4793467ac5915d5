"""How a site's budget is shared out. Every release is Gaussian.

A release with share s has the noise that would use the whole budget, divided by the root of s. So
shares that add up to 1 use the budget exactly.
"""

from collections.abc import Sequence
from functools import lru_cache

from fedgen.config.settings import PrivacySettings, Settings
from fedgen.errors import FedgenError
from fedgen.privacy.accountant import Release, epsilon_of, gaussian_noise, least

# They are fixed, so that no amount of noise depends on the data. The models get the rest.
SHARES = {
    "rows": 0.005,
    "image_sizes": 0.01,
    "image_classes": 0.05,
    "spelling": 0.005,
    "kinds": 0.015,
    "common_values": 0.02,
    "coarse_bins": 0.04,
    "rarer_values": 0.11,
    "fine_bins": 0.06,
}
# The most that agreeing on a table's columns takes, with the row count.
SCHEMA_SHARE = sum(SHARES.values()) - SHARES["image_sizes"] - SHARES["image_classes"]
# With `data.person`, for finding the columns that are fixed within a person.
CHANGES_SHARE = 0.05
# For comparing the finished generator with the sites' rows, where nothing else can.
CHECK_SHARE, CHECK_ENTRY = 0.05, "check"
# What a generator that is fitted to sums leaves for a classifier that the sites then train.
CLASSIFIER_SHARE = 0.2
# Of delta, for each of the two thresholds that a value might pass because of one row.
THRESHOLD_SHARE = 0.1
# So that rounding errors never take shares that add up to 1 past the budget.
_MARGIN = 1 + 1e-5
_NOISE_RANGE = (0.05, 1e5)


def noise_for(share: float, privacy: PrivacySettings) -> float:
    """The deviation of the noise on sums that one row moves by a norm of 1."""
    epsilon, delta = privacy.budget
    return _MARGIN * gaussian_noise(epsilon, _delta_left((), delta)) / share**0.5


def whole_budget(privacy: PrivacySettings) -> Release:
    """One release that stands for a run which spends all that it may."""
    return Release(noise_for(1, privacy), delta=2 * THRESHOLD_SHARE * privacy.budget[1])


def noise_in_total(share: float, settings: Settings, sites: int) -> float:
    """The deviation in a total over all sites."""
    doses = 1 if settings.privacy.noise == "shared" else sites
    return noise_for(share, settings.privacy) * doses**0.5


def generator_share(settings: Settings) -> float:
    """What the schema and a generator that is fitted to sums may take together."""
    has_classifier = settings.downstream is not None and settings.downstream.rounds > 0
    return 1 - CLASSIFIER_SHARE * has_classifier - CHECK_SHARE * is_checked(settings)


def is_checked(settings: Settings) -> bool:
    """Whether a private run spends `CHECK_SHARE` on a verdict, for want of rows to score it by."""
    data = settings.data
    if settings.generator is None or not settings.evaluation.generator:
        return False
    lacks_rows = settings.partition.name == "files" and data.test_path is None
    return data.modality == "related" or (data.modality == "tables" and lacks_rows)


def share_of(spent: float, privacy: PrivacySettings) -> float:
    """The share that releases of all rows have taken, if their epsilon is `spent`."""
    return (noise_for(1, privacy) / gaussian_noise(spent, _delta_left((), privacy.budget[1]))) ** 2


def epsilon_spent(releases: Sequence[Release], privacy: PrivacySettings) -> float:
    epsilon, delta = privacy.budget
    left = _delta_left(releases, delta)
    return epsilon_of(releases, left, about=epsilon) if left > 0 else float("inf")


@lru_cache
def training_noise(spent: tuple[Release, ...], steps: int, privacy: PrivacySettings) -> float:
    """The least noise with which `steps` steps of DP-SGD stay within the budget."""
    epsilon, delta = privacy.budget

    def fits(noise: float) -> bool:
        planned = [*spent, Release(noise, privacy.sample_rate, steps)]
        return epsilon_spent(planned, privacy) * _MARGIN**2 <= epsilon

    if not fits(_NOISE_RANGE[1]):
        raise FedgenError(
            f"privacy.epsilon={epsilon:g} with privacy.delta={delta:g} leaves too little for "
            "any training. Raise one of them."
        )
    return least(fits, *_NOISE_RANGE, tolerance=1e-3)


def _delta_left(releases: Sequence[Release], delta: float) -> float:
    """The two thresholds' part is set aside even in a run that has none."""
    return delta - max(2 * THRESHOLD_SHARE * delta, sum(release.delta for release in releases))
