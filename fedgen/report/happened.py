"""What happened in a run, in a few sentences."""

from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any

from fedgen.config.settings import ROLES, Settings
from fedgen.report.page import PageSection
from fedgen.runs.folder import RunFolder

_NAMED = 6


def happened_section(
    folder: RunFolder, metrics: Mapping[str, Any], warnings: Mapping[str, Sequence[str]] | None
) -> PageSection:
    settings, history = folder.settings(), folder.history()
    facts = {
        "Sites": _sites(settings, folder.sites()),
        "Rounds": _rounds(settings, history),
        "What left the sites": _what_left(settings, metrics),
        "Privacy": _privacy(settings, metrics),
    }
    if warnings is not None:
        count = sum(map(len, warnings.values()))
        facts["Warnings"] = f"{count:,}, listed below." if count else "None."
    return PageSection("What happened", rows=list(facts.items()))


def _sites(settings: Settings, sites: Sequence[Mapping[str, Any]]) -> str:
    if settings.runtime.name == "superlink":
        kind = "real, each on its own machine or process"
    elif settings.partition.name == "files":
        kind = "simulated on this machine, each with its own file"
    else:
        kind = f"simulated, from one data set that was split by partition={settings.partition.name}"
    said = f"{settings.partition.num_clients or 1}, {kind}."
    if not sites:
        return said
    about = "about " if settings.is_private else ""
    sizes = _listed([f"{site['name']} ({site['rows']:,})" for site in sites])
    unit = "people" if about and settings.data.person else "rows"
    held = f"{about}{sum(site['rows'] for site in sites):,} {unit}: {sizes}"
    if settings.generator is None or settings.generator.load is None:
        return f"{said} They trained on {held}."
    said += f" This run checks an earlier generator against today's {held}."
    said += " It does not train that generator."
    return said + (" Only the classifier was trained on them." if settings.downstream else "")


def _rounds(settings: Settings, history: Sequence[Mapping[str, Any]]) -> str:
    done = Counter(line["stage"] for line in history)
    models = [role for role in ROLES if getattr(settings, role)]
    if settings.generator and settings.generator.load:
        models.remove("generator")
    if not models:
        return "None, since the generator was loaded."
    said = " and ".join(f"{done[role]:,} for {role}={settings.stage(role).name}" for role in models)
    if not (missed := Counter(name for line in history for name in line.get("missed", {}))):
        return f"{said}. No site missed one."
    return f"{said}. {_listed([f'{name} missed {count}' for name, count in missed.most_common()])}."


def _what_left(settings: Settings, metrics: Mapping[str, Any]) -> str:
    sums = "statistics of the data, model updates and scores"
    if settings.is_private:
        sums = "noisy counts and updates"
    if settings.aggregation == "secure":
        how = f"The coordinator read {sums} only as totals over three sites or more."
        if settings.runtime.name != "superlink":
            how += " A simulation leaves out the masks that hide a real site's part."
    else:
        how = f"The coordinator read each site's {sums} (aggregation=plain)."
    said = f"Each site's name, its size, and its column headers or class names. {how}"
    if settings.partition.name != "files":
        said += " This report's scores and charts come from the unsplit data."
    if "run.exchanges" in metrics:
        size, exchanges = metrics["run.bytes_up"] / 1e6, metrics["run.exchanges"]
        said += f" The sites sent {size:,.1f} MB in {exchanges:,} exchanges."
    return said


def _privacy(settings: Settings, metrics: Mapping[str, Any]) -> str:
    if not settings.is_private:
        return "No differential privacy, so the model and the updates may reveal training rows."
    epsilon, delta = settings.privacy.budget
    said = f"Differential privacy with a budget of epsilon {epsilon:g} and delta {delta:g}."
    if settings.data.person:
        said += f" It protects all the rows of one {settings.data.person} together."
    if settings.privacy.noise == "shared":
        said += " It holds for totals, and each site relies on the others' parts of the noise."
    if (spent := metrics.get("privacy.epsilon_spent")) is not None:
        said += f" No site spent more than {spent:.3g}."
    return f"{said} It does not cover scores or charts here that come from real rows."


def _listed(texts: Sequence[str]) -> str:
    return ", ".join(texts[:_NAMED]) + (
        f" and {len(texts) - _NAMED:,} more" if texts[_NAMED:] else ""
    )
