"""Scores as people read them."""

from collections.abc import Mapping
from typing import Any

from fedgen.report.glossary import meanings
from fedgen.report.page import Section


def formatted(value: Any) -> str:
    if value is None:
        return "none"
    if isinstance(value, float):
        return f"{value:,.0f}" if abs(value) >= 1000 else f"{value:.4g}"
    return f"{value:,}" if isinstance(value, int) else str(value)


def scores_section(metrics: Mapping[str, Any]) -> Section:
    explained = meanings()
    rows = [
        (key, formatted(value), metrics.get(f"{key}.reason") or explained.get(key, ""))
        for key, value in metrics.items()
        if not key.endswith(".reason")
    ]
    return Section("Scores", header=("Score", "Value", "Meaning"), rows=rows)
