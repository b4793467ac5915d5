"""Lets a site notice that its files have changed since a run began. The digest stays with it."""

import hashlib
from pathlib import Path

import torch

from fedgen.site.site import Site

# A folder with more files holds images, which go by their names and sizes.
_MAX_FILES_READ = 1000


def has_changed_files(site: Site) -> bool:
    """Since the last call in this run."""
    path, has_own_file = site.settings.data.path, site.settings.partition.name == "files"
    # Where one data set is split, the first client looks for all.
    if path is None or (site.index and not has_own_file):
        return False
    digest = _digest(path / site.name if has_own_file and not site.is_real else path)
    before = site.store.load("files").get("digest", digest)
    site.store.save("files", {"digest": digest})
    return not torch.equal(before, digest)


def check_files_unchanged(site: Site) -> None:
    """At a real site, since its greeting."""
    path, greeted = site.settings.data.path, site.store.load("files").get("digest")
    if path is not None and greeted is not None and not torch.equal(greeted, _digest(path)):
        site.policy.on_edit_during_run(site.name)


def _digest(path: Path) -> torch.Tensor:
    files = sorted(file for file in path.rglob("[!.]*") if file.is_file()) or [path]
    digest = hashlib.sha256()
    for file in filter(Path.is_file, files):
        digest.update(repr((file.relative_to(path).parts, file.stat().st_size)).encode())
        if len(files) <= _MAX_FILES_READ:
            with file.open("rb") as content:
                digest.update(hashlib.file_digest(content, "sha256").digest())
    return torch.tensor(list(digest.digest()), dtype=torch.uint8)
