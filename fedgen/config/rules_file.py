"""`data.rules`: a YAML file, a list in brackets, or one rule."""

import re
from pathlib import Path

import yaml

from fedgen.errors import FedgenError

_SIGN = re.compile(r"[<>=~]")
_BACKTICKS = r"`[^`]*`"
# An item of a list: in quotes, or up to a comma that is in no name and no function's brackets.
_ITEM = re.compile(rf"""\s*(?:'([^']*)'|"([^"]*)"|((?:{_BACKTICKS}|\([^()]*\)|[^,])+))""")


def read_rules(text: str) -> list[str]:
    if text.startswith("[") and text.endswith("]"):
        return _listed(text[1:-1])
    path = Path(text).expanduser()
    if _SIGN.search(text) and path.suffix not in (".yaml", ".yml"):
        return [text]
    try:
        lines = path.read_text("utf-8-sig")
        # YAML lets no plain text begin with a backtick, as a column's name may.
        quoted = re.sub(r"(?m)^(\s*- +)(`.*)$", _in_quotes, lines)
        rules = yaml.load(quoted, yaml.BaseLoader) or []
    except (OSError, UnicodeDecodeError, yaml.YAMLError) as error:
        raise FedgenError(f"Cannot read data.rules={text}: {error}") from None
    if not isinstance(rules, list) or not all(isinstance(rule, str) for rule in rules):
        raise FedgenError(f"{path} must list one rule a line, as in `- admitted <= discharged`.")
    return rules


def _in_quotes(line: re.Match[str]) -> str:
    rule = re.sub(r"\s+#[^`]*$", "", line[2]).strip().replace("'", "''")
    return f"{line[1]}'{rule}'"


def _listed(text: str) -> list[str]:
    """An item with no sign is the first key of the next, as in `origin, dest -> distance`."""
    rules: list[str] = []
    for parts in _ITEM.findall(text):
        item = "".join(parts).strip()
        if rules and not _SIGN.search(re.sub(_BACKTICKS, "", rules[-1])):
            rules[-1] += f", {item}"
        elif item:
            rules.append(item)
    return rules
