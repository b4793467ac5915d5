"""One score by two settings, as a paper shows it: in text, CSV and LaTeX."""

import re
from collections.abc import Callable, Sequence

import pandas as pd

from fedgen.errors import FedgenError
from fedgen.files import write_atomically
from fedgen.report.csv import write_csv
from fedgen.report.paired import difference
from fedgen.report.scores import formatted
from fedgen.report.trials import Trials, short_names

_LATEX = {
    **{character: f"\\{character}" for character in "&%$#_{}"},
    # After a line's end, LaTeX would take these for its options.
    **{character: f"{{{character}}}" for character in "[*"},
    "\\": r"\textbackslash{}",
    "^": r"\textasciicircum{}",
    "~": r"\textasciitilde{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    "±": r"$\pm$",
    "\N{MINUS SIGN}": "$-$",
}
# From a cell's runs, and those of its column's first row, to its mean, deviation and count.
Figures = Callable[[pd.Index, pd.Index], tuple[float, float, float]]


class ScoreTable:
    """Any other key that differs joins the rows, so that no cell mixes two settings."""

    def __init__(
        self, trials: Trials, rows: str | None, columns: str | None, score: str | None
    ) -> None:
        self._trials = trials
        self.score = score or next(iter(trials.headlines), "")
        if self.score not in trials.scores:
            raise FedgenError(f"Give --score one of: {', '.join(trials.scores)}.")
        given = [self._key(typed) for typed in (rows, columns) if typed]
        if len(set(given)) < len(given):
            raise FedgenError("--rows and --columns name the same setting.")
        self.column_key = given[-1] if columns else None
        keys = [key for key in trials.telling_keys(given) if key != self.column_key]
        self.row_keys = keys or ["generator" if self.column_key == "data" else "data"]
        self._is_percent = self.score.endswith(("accuracy", ".cas"))

    def write(self) -> str:
        """Writes `table.*` and `table-paired.*` beside the runs, and returns both as text."""
        score, unit = self.score, " in percent" if self._is_percent else ""

        def mean(runs: pd.Index, _: pd.Index) -> tuple[float, float, float]:
            values = self._trials.scores[score][runs]
            return values.mean(), values.std(), values.count()

        def gap(runs: pd.Index, first: pd.Index) -> tuple[float, float, float]:
            paired = difference(self._trials, score, runs, first)
            return paired["difference"], paired["std"], paired["pairs"]

        title = f"{score}{unit}: mean ± standard deviation over the seeds"
        texts = [self._write("table", title, self._numbers(mean), "")]
        if len(gaps := self._numbers(gap)) > 1:
            title = "Its difference from the first row, seed by seed"
            texts.append(self._write("table-paired", title, gaps.iloc[1:], "+"))
        return "\n".join(texts)

    def _key(self, typed: str) -> str:
        if (key := self._trials.find_key(typed)) is None:
            differing = ", ".join(self._trials.keys)
            raise FedgenError(f"The runs have no setting {typed}. They differ in: {differing}.")
        return key

    def _numbers(self, figures: Figures) -> pd.DataFrame:
        """The row's keys, and then three numbers for each column."""
        settings, key = self._trials.settings, self.column_key
        columns = f"{key}=" + settings[key] if key else pd.Series(self.score, settings.index)
        rows = [runs for _, runs in settings[self.row_keys].groupby(self.row_keys, sort=False)]
        table = pd.concat([runs[:1] for runs in rows], ignore_index=True)
        for name in columns.unique():
            cells = [runs.index[columns[runs.index] == name] for runs in rows]
            names = [f"{name}.mean", f"{name}.std", f"{name}.trials"]
            table[names] = [figures(cell, cells[0]) for cell in cells]
            table[names[2]] = table[names[2]].astype(int)
        return table

    def _write(self, name: str, title: str, numbers: pd.DataFrame, sign: str) -> str:
        labels, root = len(self.row_keys), self._trials.root
        short = short_names([*self.row_keys, self.column_key or ""])
        header = [short[key] for key in self.row_keys]
        for column in numbers.columns[labels::3]:
            key, equals, value = column.removesuffix(".mean").partition("=")
            header.append(short.get(key, key) + equals + value)
        lines = [header]
        for row in numbers.to_numpy().tolist():
            pairs = zip(row[labels::3], row[labels + 1 :: 3], strict=True)
            lines.append([*row[:labels], *(self._cell(*pair, sign) for pair in pairs)])
        lines = [[re.sub(r"[\s\x00-\x1f]+", " ", cell) for cell in line] for line in lines]
        write_csv(root / f"{name}.csv", numbers)
        write_atomically(root / f"{name}.tex", _as_latex(lines, labels))
        write_atomically(root / f"{name}.txt", text := f"{title}\n{_as_text(lines, labels)}")
        return text

    def _cell(self, mean: float, deviation: float, sign: str) -> str:
        if pd.isna(mean):
            return ""
        if self._is_percent:
            figures = f"{100 * mean:{sign}.1f}", f"{100 * deviation:.1f}"
        else:
            figures = f"{mean:{sign}.4g}", formatted(float(deviation), 2)
        text = figures[0] if pd.isna(deviation) else " ± ".join(figures)
        return re.sub("^-", "\N{MINUS SIGN}", text)


def _as_text(lines: Sequence[Sequence[str]], labels: int) -> str:
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]

    def padded(number: int, cell: str) -> str:
        return cell.ljust(widths[number]) if number < labels else cell.rjust(widths[number])

    return "".join("  ".join(map(padded, range(len(line)), line)) + "\n" for line in lines)


def _as_latex(lines: Sequence[Sequence[str]], labels: int) -> str:
    escapes = str.maketrans(_LATEX)
    header, *body = (" & ".join(c.translate(escapes) for c in line) + r" \\" for line in lines)
    layout = "l" * labels + "r" * (len(lines[0]) - labels)
    start = [r"% Needs \usepackage{booktabs}.", rf"\begin{{tabular}}{{{layout}}}", r"\toprule"]
    return "\n".join([*start, header, r"\midrule", *body, r"\bottomrule", r"\end{tabular}", ""])
