"""Checks across the images of simulated sites, which no site could make alone."""

from contextlib import suppress
from pathlib import Path
from typing import cast

import numpy as np

from fedgen.config.settings import Settings
from fedgen.data.repeats import check_stand_once
from fedgen.data.split import own_rows
from fedgen.errors import FedgenError
from fedgen.images.read.image_sets import Images
from fedgen.progress import quiet


def check_site_files(settings: Settings, paths: list[Path]) -> None:
    """Any other fault in a file is left for its site to tell."""
    hashes = {}
    for path in paths:
        with quiet(), suppress(FedgenError, OSError):
            digests = cast(Images, own_rows(settings, path)).content_keys()
            hashes[path.name] = np.frombuffer(b"".join(key[:8] for key in digests), np.uint64)
    check_stand_once(hashes, "images")
