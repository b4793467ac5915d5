"""What so many rows can show through the noise. It needs no row, only their number."""

import math
from collections.abc import Iterator
from typing import NamedTuple, Self

from fedgen.config.settings import Settings
from fedgen.privacy.budget import SCHEMA_SHARE, SHARES, generator_share, noise_in_total
from fedgen.privacy.counts import NoisyCounts
from fedgen.tables.generators.marginals import PORTIONS
from fedgen.tables.survey.noisy_bins import SURE

# Undeclared columns are at risk if a group of rows must be this large a share to be seen.
_RISKY_SHARE = 0.1


class Reach(NamedTuple):
    """The least that stands out from the noise."""

    rows: int
    # Rows of one site that hold a value which is not declared.
    for_a_value: float
    # Rows of all sites between two powers of two, in a range that is not declared.
    for_a_range: float
    correlation: float

    @classmethod
    def of(cls, settings: Settings, rows: int, sites: int, columns: int, undeclared: int) -> Self:
        value = NoisyCounts(settings.privacy).threshold(
            "rarer_values", undeclared, settings.data.min_count
        )
        in_a_range = noise_in_total(SHARES["coarse_bins"], settings, sites) * undeclared**0.5
        left = generator_share(settings) - SCHEMA_SHARE * bool(undeclared)
        in_a_pair = (
            noise_in_total(left * PORTIONS[1], settings, sites) * math.comb(columns, 2) ** 0.5
        )
        # In a table of two by two, a correlation has an error of twice the noise over the rows.
        return cls(rows, value, SURE * in_a_range, 4 * in_a_pair / max(rows, 1))

    @property
    def is_short(self) -> bool:
        return self.for_a_range > _RISKY_SHARE * self.rows

    def in_words(self, settings: Settings, sites: int) -> Iterator[str]:
        privacy = settings.privacy
        shown = (
            f"correlations of about {max(self.correlation, 0.01):.2f} or more"
            if self.correlation < 1
            else "hardly any relation between columns"
        )
        yield f"At privacy.epsilon={privacy.epsilon:g}, about {self.rows:,} rows can show {shown}."
        if self.for_a_range:
            yield (
                f"A category that is not declared needs over {self.for_a_value:,.0f} rows at one "
                f"site, and a range of numbers about {self.for_a_range:,.0f} rows in all."
            )
        if privacy.noise == "each" and sites >= 3:
            yield f"privacy.noise=shared would divide the noise in counts by {sites**0.5:.1f}."
