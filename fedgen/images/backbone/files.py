"""Where a backbone's files are, and the digest that tells one backbone from another."""

import hashlib
import re
from functools import cache
from pathlib import Path

from fedgen.errors import FedgenError
from fedgen.images.read.cache import file_stamp
from fedgen.progress import stage

CONFIG, PREPROCESSOR, WEIGHTS = _FILES = (
    "config.json",
    "preprocessor_config.json",
    "model.safetensors",
)
_HUB_NAME = re.compile(r"\w[\w.-]*/\w[\w.-]*")


def find_folder(name_or_folder: str) -> Path:
    """A hub name is downloaded into Hugging Face's cache, unless a folder has that name."""
    folder = Path(name_or_folder).expanduser().absolute()
    if not folder.is_dir():
        if not _HUB_NAME.fullmatch(name_or_folder):
            raise FedgenError(
                f"The backbone {name_or_folder} is neither a folder nor a name on Hugging Face, "
                "such as timm/resnet18.a1_in1k."
            )
        folder = _download(name_or_folder)
    for name in (CONFIG, WEIGHTS):
        if not (folder / name).is_file():
            raise FedgenError(
                f"The backbone {name_or_folder} has no {name}. It needs {CONFIG} and {WEIGHTS}: "
                "weights in other formats can run code, and are never loaded."
            )
    return folder


def digest_of(folder: Path) -> str:
    files = [folder / name for name in _FILES if (folder / name).is_file()]
    return _digest(tuple((file, file_stamp(str(file))) for file in files))


@cache
def _digest(stamped_files: tuple[tuple[Path, bytes], ...]) -> str:
    total = hashlib.sha256()
    for path, _ in stamped_files:
        with path.open("rb") as file:
            total.update(hashlib.file_digest(file, "sha256").digest())
    return total.hexdigest()


@cache
def _download(name: str) -> Path:
    from huggingface_hub import snapshot_download
    from huggingface_hub.utils import disable_progress_bars

    try:
        with stage(f"Fetching {name}"), disable_progress_bars():
            return Path(snapshot_download(name, allow_patterns=list(_FILES)))
    except Exception as error:  # Its errors share no base class.
        raise FedgenError(
            f"The backbone {name} is no folder here, and Hugging Face did not give it "
            f"({type(error).__name__}). Without a network, give a folder with its {CONFIG} "
            f"and {WEIGHTS}."
        ) from None
