"""Where `conf/` is: inside the package in a wheel, beside it in a checkout or a Flower bundle."""

from pathlib import Path

_PACKAGE = Path(__file__).parents[1]
CONF = _PACKAGE / "conf" if (_PACKAGE / "conf").is_dir() else _PACKAGE.parent / "conf"
