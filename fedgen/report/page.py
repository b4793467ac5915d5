"""One HTML page that needs no network. Everything given to it is escaped as text."""

import base64
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import jinja2

from fedgen.files import write_atomically


@dataclass(frozen=True)
class Section:
    title: str
    note: str = ""
    images: Sequence[bytes] = ()  # PNG
    header: Sequence[str] = ()
    rows: Sequence[Sequence[object]] = ()
    code: str = ""


# In a Python file, because a Flower app bundle cannot hold HTML.
_TEMPLATE = """<!doctype html>
<html lang="en">
<head>
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy"
      content="default-src 'none'; img-src data:; style-src 'unsafe-inline'">
<title>{{ title }}</title>
<style>
body { font: 15px/1.5 system-ui, sans-serif; color: #1c2430; max-width: 64rem;
       margin: 2rem auto; padding: 0 1rem; }
h1 { margin-bottom: 0; }
h2 { margin: 2rem 0 0; border-bottom: 1px solid #d5dae1; }
p { color: #525c6b; margin: .3rem 0 .6rem; }
img { max-width: 100%; vertical-align: top; margin: .2rem; }
.wide { overflow-x: auto; }
table { border-collapse: collapse; font-variant-numeric: tabular-nums; }
th, td { text-align: left; vertical-align: top; padding: .25rem 1.2rem .25rem 0;
         border-bottom: 1px solid #edf0f3; }
pre { background: #f4f6f8; padding: 1rem; overflow-x: auto; }
</style>
</head>
<body>
<h1>{{ title }}</h1>
<p>{{ subtitle }}</p>
{% for section in sections %}
<h2>{{ section.title }}</h2>
{% if section.note %}<p>{{ section.note }}</p>{% endif %}
{% if section.rows %}
<div class="wide"><table>
<tr>{% for cell in section.header %}<th>{{ cell }}</th>{% endfor %}</tr>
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
{% endfor %}
</body>
</html>
"""


def write_page(path: Path, title: str, subtitle: str, sections: Sequence[Section]) -> None:
    template = jinja2.Environment(autoescape=True, trim_blocks=True).from_string(_TEMPLATE)
    page = template.render(
        title=title,
        subtitle=subtitle,
        sections=sections,
        base64=lambda image: base64.b64encode(image).decode(),
    )
    write_atomically(path, page)
