"""Finds the rows that sum up the rows above or below them, whatever their label.

Evidence counts by how unlikely it is by chance, in bits. So 1, 2, 3 has no total.
"""

import math
import re
from collections.abc import Callable, Iterator, Sequence

import numpy as np
import pandas as pd

from fedgen.text import numbers
from fedgen.text.cells import by_row
from fedgen.text.dates import is_date

_TOTAL = (
    r"(grand |sub-?|sous-)?(totals?|totaal|totale)|total g[eé]n[eé]ral|sum"
    r"|(zwischen|teil|gesamt)?summe|gesamt(ergebnis)?"
)
_TOTAL_LABEL = re.compile(rf"({_TOTAL})( ?\((n ?= ?)?\d[^()]*\))?:?", re.IGNORECASE)
_OTHER_LABEL = re.compile(
    rf"subtotal\b.*|.* subtotal|({_TOTAL}):.*|(mean|median|sd|std\.?( ?dev\.?)?):?", re.IGNORECASE
)
_MAX_COLUMNS, _SAMPLE, _FOOTER_ROWS, _WINDOW = 20, 50, 10, 1024
# One or two rows often add up to the next, as where all columns grow in step.
_MIN_TERMS = 3
# A report shows its summaries early and often, so a table without any is soon left alone.
_MAX_MISSES = 50
# A column whose value changes in fewer of its rows is sorted into groups.
_SORTED_CHANGES = 0.45
# The bits that a row needs to count, and that the rows of one kind need together.
_BITS_A_ROW, _BITS_IN_ALL = 6, 18
# What a cell costs that is no statistic, as a ratio is none.
_BITS_OF_MISFIT = 3


def says_it_is_summary(cells: Sequence[str]) -> bool:
    """What one row shows by itself: a label such as Total, beside nothing but numbers."""
    texts = [cell.strip() for cell in cells]
    label, *others = [text for text in texts if text] or [""]
    # SD is also a state, and the median a nerve, so such a word counts only beside an empty cell.
    is_label = _TOTAL_LABEL.fullmatch(label) or ("" in texts and _OTHER_LABEL.fullmatch(label))
    return bool(is_label) and all(map(numbers.is_number, others))


def summary_rows(columns: Sequence[pd.Series]) -> np.ndarray:
    """Returns whether each row is a subtotal, a total, a mean or the like."""
    sheet = _Sheet(columns)
    bits = sheet.evidence()
    is_summary = sheet.labelled_summaries(bits) | _shown_by_numbers(sheet, bits)
    # A pivot table has each subtotal above its rows, and the total of all at its end.
    upwards = np.flatnonzero(~is_summary)[::-1]
    if len(upwards) and (is_above := _sums(sheet.of_rows(upwards))).any():
        is_summary[upwards] = is_above
        records = np.flatnonzero(~is_summary)
        is_summary[records] = _sums(sheet.of_rows(records))
    return is_summary


def _sums(sheet: "_Sheet") -> np.ndarray:
    bits = sheet.evidence()
    return _shown_by_numbers(sheet, np.where(sheet.is_sum, bits, np.nan))


def _shown_by_numbers(sheet: "_Sheet", bits: np.ndarray) -> np.ndarray:
    is_summary = bits >= _BITS_IN_ALL
    is_clear = bits >= _BITS_A_ROW
    if sheet.is_sum[is_clear].sum() > 1 and bits[is_clear & sheet.is_sum].sum() >= _BITS_IN_ALL:
        is_summary |= is_clear & sheet.is_sum
    for marks in sheet.marks:
        is_summary |= _marked_as_summaries(marks, bits)
    return is_summary


def _marked_as_summaries(marks: np.ndarray, bits: np.ndarray) -> np.ndarray:
    """Where most rows with one label, or with the same gaps, are summaries, the others are too."""
    sizes = np.bincount(marks)
    found = []
    for mark in np.unique(marks[bits > 0]):
        matches = bits[(marks == mark) & ~np.isnan(bits)]
        share_as_rare = sizes[sizes <= sizes[mark]].sum() / len(marks)
        enough = matches.sum() - math.log2(share_as_rare) >= _BITS_IN_ALL
        if enough and 2 * len(matches) > sizes[mark] and 2 * sizes[mark] <= len(marks):
            found.append(mark)
    return np.isin(marks, found)


class _Sheet:
    def __init__(self, columns: Sequence[pd.Series], parsed: np.ndarray | None = None) -> None:
        self._columns, self._rows = columns, len(columns[0])
        is_numeric = [_holds(numbers.is_number, column) for column in columns]
        numeric = [c for c, is_one in zip(columns, is_numeric, strict=True) if is_one]
        texts = [c for c, is_one in zip(columns, is_numeric, strict=True) if not is_one]
        if parsed is None:
            values = [_numbers_of(column) for column in numeric[:_MAX_COLUMNS]]
            parsed = np.array(values).reshape(len(values), self._rows).T
        self._numbers = parsed
        self._dates = [column for column in texts[:_MAX_COLUMNS] if _holds(is_date, column)]
        self._sums_above = np.nancumsum(self._numbers, 0) - np.nan_to_num(self._numbers)
        self._labels = [c.cat.codes.to_numpy(np.intp) + 1 for c in texts[:_MAX_COLUMNS]]
        self._run_starts = list(map(_run_starts, self._labels[:2]))
        self._gaps = _gap_patterns(columns)
        # Ways to part the rows into kinds. Each gives a row the number of its kind.
        self.marks = [self._gaps, *self._labels]
        # Whether a row that `evidence` has matched holds a sum.
        self.is_sum = np.zeros(self._rows, bool)

    def of_rows(self, rows: np.ndarray) -> "_Sheet":
        columns = [column.take(rows).reset_index(drop=True) for column in self._columns]
        return _Sheet(columns, self._numbers[rows])

    def labelled_summaries(self, bits: np.ndarray) -> np.ndarray:
        """A word such as Total may be a category, but then other rows look like its rows."""
        has_label = np.zeros(self._rows, bool)
        for column in self._columns[:2]:
            texts = column.cat.categories
            labels = [t for t in texts if _TOTAL_LABEL.fullmatch(t) or _OTHER_LABEL.fullmatch(t)]
            codes = column.cat.codes.to_numpy()
            # No summary follows another of its name.
            categories = codes[1:][codes[1:] == codes[:-1]]
            has_label |= column.isin(labels).to_numpy() & ~np.isin(codes, categories)
        records = np.flatnonzero(~has_label)
        found = np.zeros(self._rows, bool)
        if len(records):
            is_apart = ~np.isin(self._gaps, self._gaps[records])
            is_apart[records[-1] :] |= not has_label[: records[-1]].any()
            for row in np.flatnonzero(has_label & is_apart).tolist():
                texts = self._texts_of(row)
                # Among the records, SD or Sum may be a state or a name.
                is_borne_out = row > records[-1] or bits[row] >= 0 or _names_a_total(texts)
                found[row] = is_borne_out and says_it_is_summary(texts)
        return found

    def evidence(self) -> np.ndarray:
        """For each row, the bits with which it sums up rows above it, or NaN if it does not."""
        bits = np.full(self._rows, np.nan)
        is_odd, is_last = self._odd_rows(), np.arange(self._rows) >= self._rows - _FOOTER_ROWS
        is_tried, is_record = is_odd | is_last, np.ones(self._rows, bool)
        starts, row, misses = [0], 0, 0
        while (row := self._next_to_try(row + 1, starts[-1], is_tried)) < self._rows:
            blocks = self._blocks(row, starts, is_record)
            found, is_sum = max((self._match(row, block) for block in blocks), default=(-1, False))
            # Many a record has the least or the usual value of each column.
            is_match = found >= _BITS_A_ROW or (found >= 0 and is_odd[row])
            if is_match and not self._has_own_date(row):
                bits[row], self.is_sum[row], is_record[row] = found, is_sum, False
                starts.append(row + 1)
            misses = 0 if bits[row] >= 2 * _BITS_A_ROW else misses + 1
            if misses == _MAX_MISSES:
                is_tried = is_last
            if misses > 2 * _MAX_MISSES:
                row = max(row, self._rows - _FOOTER_ROWS - 1)
        return bits

    def _has_own_date(self, row: int) -> bool:
        """A payment may equal the charges above it, but a summary has no date but its group's."""
        pairs = ((column[row], column[row - 1]) for column in self._dates)
        return any(pd.notna(cell) and cell != above and is_date(cell) for cell, above in pairs)

    def _odd_rows(self) -> np.ndarray:
        """Rows that lack cells which most have, or stand alone in a column that is sorted."""
        is_odd = self._gaps != np.bincount(self._gaps).argmax()
        for labels in self._labels:
            changes = np.r_[True, labels[1:] != labels[:-1], True]
            if changes.mean() < _SORTED_CHANGES:
                is_odd |= changes[:-1] & changes[1:]
        return is_odd

    def _next_to_try(self, first: int, start: int, is_tried: np.ndarray) -> int:
        """The next row that is tried anyway, or has a sum of the rows since `start`."""
        for low in range(first, self._rows, _WINDOW):
            rows = slice(low, low + _WINDOW)
            cells, sums = self._numbers[rows], self._sums_above[rows] - self._sums_above[start]
            has_sum = (np.isclose(cells, sums, rtol=1e-9, atol=0.006) & (cells != 0)).any(1)
            if (found := has_sum | is_tried[rows]).any():
                return low + int(found.argmax())
        return self._rows

    def _blocks(self, row: int, starts: list[int], is_record: np.ndarray) -> Iterator[np.ndarray]:
        """The records that a row may sum up: the last group, the last run of a label, or all."""
        last = row - 1
        while not is_record[last]:
            last -= 1
        firsts = {next(start for start in reversed(starts) if start <= last)}
        if last < row - 1 or row >= self._rows - _FOOTER_ROWS:
            # Below a subtotal may stand the total of several groups.
            outer = (s for s in reversed(starts) if 1 < s <= last and not is_record[s - 2])
            firsts |= {0, next(outer, 0)}
        firsts |= {run[last] for run in self._run_starts if last - run[last] >= _MIN_TERMS}
        for first in firsts:
            yield first + np.flatnonzero(is_record[first:row])

    def _match(self, row: int, records: np.ndarray) -> tuple[float, bool]:
        """The bits, which are negative if the row does not match, and whether it holds a sum."""
        filled = np.flatnonzero(~np.isnan(self._numbers[row]))
        bits, misfits, has_sum = 0.0, 0, False
        for column in filled:
            cell, values = self._numbers[row, column], self._numbers[records, column]
            values = values[~np.isnan(values)]
            if (found := _bits_of_sum(cell, values)) is not None:
                has_sum |= found > 0
            elif (found := _bits_of_statistic(cell, values)) is None:
                found, misfits = -_BITS_OF_MISFIT, misfits + 1
            if misfits > len(filled) / 3:
                return -1, False
            bits += found
        return bits if len(filled) else -1, has_sum

    def _texts_of(self, row: int) -> list[str]:
        return ["" if pd.isna(column[row]) else column[row] for column in self._columns]


def _names_a_total(texts: Sequence[str]) -> bool:
    return any(word in text.lower() for text in texts for word in ("total", "summe", "gesamt"))


def _bits_of_sum(cell: float, values: np.ndarray) -> float | None:
    terms, error, unit = np.count_nonzero(values), abs(cell - values.sum()), _unit(cell)
    if error > min(unit, 1) / 2:
        # A sheet may round what it shows, and yet add up all the digits.
        unit = min(1, unit, *map(_unit, values[:_MIN_TERMS])) * (1 + 2 * math.sqrt(terms))
        if 2 * error > unit or terms < _MIN_TERMS or abs(cell) <= abs(values).max():
            return None
    if terms < _MIN_TERMS or _doubles(np.append(values, cell)):
        return 0
    # One large value among small ones is nearly their sum, and a record may be near that value.
    distance = min(abs(cell), abs(values - cell).min())
    return math.log2(max(1, distance / unit * (terms - 2)))


def _doubles(values: np.ndarray) -> bool:
    """In a series of doses or dilutions, each value is nearly the sum of those before it."""
    return bool(np.allclose(values[-2:], 2 * values[-3:-1], rtol=0.01))


def _bits_of_statistic(cell: float, values: np.ndarray) -> float | None:
    if len(values) < 2:
        return None
    unit, ordered = _unit(cell), np.sort(values)
    statistics = [len(values), ordered[0], ordered[-1], np.median(ordered), values.mean()]
    statistics += [values.std(), values.std(ddof=1)]
    rounding = 0.5001 * min(unit, 1)
    if min(abs(cell - statistic) for statistic in statistics) > rounding:
        return None
    # A record may well hold the least or the median of a column, so only new values count.
    if len(values) < _MIN_TERMS or abs(values - cell).min() <= rounding:
        return 0
    spread = ordered[len(values) * 3 // 4] - ordered[len(values) // 4]
    # Nor is a record likely to be the first with one more decimal.
    is_finer = unit < 1 and np.allclose(values, values.round(round(-math.log10(unit)) - 1), 0)
    return math.log2(max(1, spread / unit) * (len(values) if is_finer else 1))


def _unit(number: float) -> float:
    """Returns the place of the last digit that is not zero: 10 for 150, and 0.1 for 2.5."""
    digits, _, exponent = f"{number:.11e}".partition("e")
    return 10.0 ** (int(exponent) - len(digits.partition(".")[2].rstrip("0")))


def _run_starts(labels: np.ndarray) -> np.ndarray:
    """Returns for each row the one from which on the label has been the same."""
    is_new = np.r_[True, labels[1:] != labels[:-1]]
    return np.maximum.accumulate(np.arange(len(labels)) * is_new)


def _gap_patterns(columns: Sequence[pd.Series]) -> np.ndarray:
    """Returns one number for the rows that are empty in the same columns."""
    gaps = pd.DataFrame({place: column.isna() for place, column in enumerate(columns)})
    return pd.factorize(pd.util.hash_pandas_object(gaps, index=False))[0]


def _holds(fits: Callable[[str], bool], column: pd.Series) -> bool:
    texts = column.cat.categories
    sample = texts[:: max(1, len(texts) // _SAMPLE)]
    return 2 * sum(map(fits, sample)) > len(sample)


def _numbers_of(column: pd.Series) -> np.ndarray:
    """NaN where a cell is no number, in the spelling that reads the most."""
    texts = column.cat.categories.tolist()
    values = numbers.plain_numbers(texts)
    if values is None:
        readings = ([read(text) for text in texts] for read in numbers.READERS.values())
        values = pd.Series(min(readings, key=lambda read: read.count(None)), dtype="float64")
    return by_row(column, values).to_numpy("float64")
