"""One HTML page that needs no network. Everything given to it is escaped as text."""

import base64
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

import jinja2

from fedgen.files import write_atomically
from fedgen.report.verdict import SUBJECTS, Level, Verdict, shared_lack


class Chart(NamedTuple):
    title: str
    svg: str
    caption: str = ""
    level: Level | None = None


@dataclass(frozen=True)
class PageSection:
    title: str
    note: str = ""
    images: Sequence[bytes] = ()  # PNG
    header: Sequence[str] = ()
    rows: Sequence[Sequence[object]] = ()
    code: str = ""
    charts: Sequence[Chart] = ()
    has_large_charts: bool = False
    # By name, what a run keeps beside its page.
    files: Mapping[str, bytes] = field(default_factory=dict)


# In a Python file, because a Flower app bundle cannot hold HTML.
_STYLE = """
body { font: 15px/1.5 system-ui, sans-serif; color: #1c2430; background: #fff; max-width: 64rem;
       margin: 1.5rem auto; padding: 0 1rem; overflow-wrap: break-word; }
h1 { margin: 0; font-size: 1.6rem; }
h2 { margin: 2rem 0 0; font-size: 1.2rem; border-bottom: 1px solid #d5dae1; }
p { color: #525c6b; margin: .3rem 0 .6rem; }
a { color: #1f5fa8; }
nav { display: flex; flex-wrap: wrap; gap: .1rem 1rem; font-size: .9rem; margin-top: 1rem; }
img { max-width: 100%; vertical-align: top; }
.wide { overflow-x: auto; }
table { border-collapse: collapse; font-variant-numeric: tabular-nums; }
th, td { text-align: left; vertical-align: top; padding: .25rem 1.2rem .25rem 0;
         border-bottom: 1px solid #edf0f3; }
tr > :last-child { padding-right: 0; }
pre { background: #f4f6f8; padding: 1rem; white-space: pre-wrap; }
.grid { display: grid; gap: 1rem; margin-top: .8rem;
        grid-template-columns: repeat(auto-fill, minmax(min(14rem, 100%), 1fr)); }
.grid.large { grid-template-columns: repeat(auto-fit, minmax(min(20rem, 100%), 1fr)); }
.grid > * { min-width: 0; }
figure { margin: 0; }
figure img { width: 100%; max-width: 30rem; }
figcaption { font-size: .85rem; line-height: 1.3; color: #525c6b; }
figcaption strong { color: #1c2430; font-size: .95rem; }
.pass { --ink: #17693a; --wash: #edf7f0; }
.warn { --ink: #8a5a00; --wash: #fdf6e3; }
.fail { --ink: #b3261e; --wash: #fdeeed; }
.open { --ink: #525c6b; --wash: #f4f6f8; }
.verdict { border-top: 5px solid var(--ink); background: var(--wash); padding: .7rem 1rem; }
.verdict h2 { margin: 0; border: 0; }
.verdict ul { margin: 0; padding-left: 1.1rem; }
.verdict li { margin-bottom: .3rem; }
.level { color: var(--ink); font-weight: 700; text-transform: uppercase; }
@media (max-width: 40rem) {
  table { font-size: .85rem; }
  th, td { padding-right: .6rem; }
}
@media print {
  html { font-size: 12px; }
  body { font-size: 1rem; max-width: none; margin: 0; print-color-adjust: exact; }
  nav, details:not([open]), section:has(details:not([open])) { display: none; }
  figure, tr, .verdict { break-inside: avoid; }
  h2, h2 + p { break-after: avoid; }
  td { overflow-wrap: anywhere; min-width: 4em; }
}
"""
_TEMPLATE = """<!doctype html>
<html lang="en">
<head>
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy"
      content="default-src 'none'; img-src data:; style-src 'unsafe-inline'">
<title>{{ title }}</title>
<style>{{ style | safe }}</style>
</head>
<body>
<h1>{{ title }}</h1>
<p>{{ subtitle }}</p>
{% if lack %}
<p>No verdict. {{ lack }}</p>
{% elif verdicts %}
<div class="grid large">
{% for name, verdict in verdicts.items() %}
<div class="verdict {{ verdict.level or 'open' }}">
<h2>{{ name | capitalize }}: <span class="level">{{ verdict.level or 'no verdict' }}</span></h2>
<p>{{ subjects[name] }}</p>
<ul>{% for reason in verdict.reasons %}<li>{{ reason }}</li>{% endfor %}</ul>
</div>
{% endfor %}
</div>
{% endif %}
<nav>
{% for section in sections %}<a href="#s{{ loop.index }}">{{ section.title }}</a>{% endfor %}
</nav>
{% for section in sections %}
<section id="s{{ loop.index }}">
<h2>{{ section.title }}</h2>
{% if section.note %}<p>{{ section.note }}</p>{% endif %}
{% if section.charts %}
<div class="grid{{ ' large' if section.has_large_charts }}">
{% for chart in section.charts %}
<figure><figcaption><strong>{{ chart.title }}</strong>
{% if chart.level %}<span class="level {{ chart.level }}">{{ chart.level }}</span>{% endif %}
<br>{{ chart.caption }}</figcaption>
<img alt="{{ section.title }}" src="data:image/svg+xml;base64,{{ base64(chart.svg.encode()) }}">
</figure>
{% endfor %}
</div>
{% endif %}
{% if section.rows %}
<div class="wide"><table>
{% if section.header %}
<thead><tr>{% for cell in section.header %}<th>{{ cell }}</th>{% endfor %}</tr></thead>
{% endif %}
{% for row in section.rows %}
<tr>{% for cell in row %}<td>{{ cell }}</td>{% endfor %}</tr>
{% endfor %}
</table></div>
{% endif %}
{% for image in section.images %}
<img alt="{{ section.title }}" src="data:image/png;base64,{{ base64(image) }}">
{% endfor %}
{% if section.code %}
<details><summary>Show</summary><pre>{{ section.code }}</pre></details>
{% endif %}
</section>
{% endfor %}
</body>
</html>
"""


def write_page(
    path: Path,
    title: str,
    subtitle: str,
    sections: Sequence[PageSection],
    verdicts: Mapping[str, Verdict] | None = None,
) -> None:
    template = jinja2.Environment(autoescape=True, trim_blocks=True).from_string(_TEMPLATE)
    page = template.render(
        title=title,
        subtitle=subtitle,
        style=_STYLE,
        verdicts=verdicts,
        lack=shared_lack(verdicts or {}),
        subjects=SUBJECTS,
        sections=sections,
        base64=lambda image: base64.b64encode(image).decode(),
    )
    write_atomically(path, page)
