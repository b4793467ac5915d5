"""A bundle: the folder of settings and keys that one party of a federation holds."""

import json
import stat
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, ClassVar, Self

from filelock import FileLock, Timeout
from pydantic import BaseModel, ConfigDict, Field, NonNegativeInt, ValidationError

from fedgen.config.settings import Settings
from fedgen.coordinator.deployed import with_real_sites
from fedgen.errors import FedgenError
from fedgen.progress import log
from fedgen.runtimes.deploy.keys import TlsFiles

FORMAT_VERSION = 1
_MANIFEST = "bundle.json"


class Bundle(BaseModel):
    model_config = ConfigDict(frozen=True)
    role: ClassVar[str]

    path: Path = Field(exclude=True)
    host: str
    port: int = Field(ge=1, le=65535)

    @classmethod
    def load(cls, path: Path) -> Self:
        path = path.expanduser().absolute()
        manifest = _read_manifest(path)
        if manifest["role"] != cls.role:
            raise FedgenError(
                f"{path} is a {manifest['role']}'s bundle, and this takes a {cls.role}'s."
            )
        try:
            return cls.model_validate(manifest | {"path": path})
        except ValidationError:
            raise _damaged(path) from None

    def save(self) -> None:
        manifest = {"format_version": FORMAT_VERSION, "role": self.role, **self.model_dump()}
        self.path.mkdir(mode=0o700)
        (self.path / _MANIFEST).write_text(json.dumps(manifest, indent=2) + "\n")

    @property
    def address(self) -> str:
        return f"[{self.host}]:{self.port}" if ":" in self.host else f"{self.host}:{self.port}"

    @property
    def tls(self) -> TlsFiles:
        """A site has the authority's certificate alone."""
        return TlsFiles(self.path)

    @property
    def state(self) -> Path:
        return self.path / "state"

    @property
    def flower_home(self) -> Path:
        return self.state / "flower"

    @contextmanager
    def in_use(self, private_key: Path) -> Iterator[None]:
        """Holds the bundle for one process, with a private folder for its state."""
        if private_key.stat().st_mode & stat.S_IROTH and self.path.stat().st_mode & stat.S_IXOTH:
            log.warning("Other users can read %s. Run: chmod 700 %s", private_key, self.path)
        self.state.mkdir(exist_ok=True)
        self.state.chmod(0o700)
        try:
            with FileLock(self.state / ".lock", blocking=False):
                yield
        except Timeout:
            raise FedgenError(f"The {self.role} of {self.path} is running already.") from None


class CoordinatorBundle(Bundle):
    role = "coordinator"
    sites: tuple[str, ...] = Field(min_length=1)

    @classmethod
    def load(cls, path: Path) -> Self:
        """The folder that `deploy init` wrote will do too."""
        inner = path.expanduser() / cls.role
        return super().load(inner if (inner / _MANIFEST).exists() else path)

    def public_key(self, site: str) -> Path:
        return self.path / "sites" / f"{site}.pub"


class SiteBundle(Bundle):
    role = "site"
    name: str
    index: NonNegativeInt

    @property
    def issued_key(self) -> Path:
        return self.path / "node.key"

    @property
    def own_key(self) -> Path:
        return self.path / "own.key"

    @property
    def key(self) -> Path:
        return self.own_key if self.own_key.exists() else self.issued_key


def with_bundle_sites(settings: Settings) -> Settings:
    """The coordinator's bundle says how many sites the run has."""
    if settings.runtime.bundle is None:
        raise FedgenError(
            "runtime=superlink needs runtime.bundle=DIR/coordinator, from `fedgen deploy init`."
        )
    bundle = CoordinatorBundle.load(settings.runtime.bundle)
    return with_real_sites(settings, len(bundle.sites))


def _read_manifest(path: Path) -> dict[str, Any]:
    if not (path / _MANIFEST).is_file():
        inside = sorted(file.parent.name for file in path.glob(f"*/{_MANIFEST}"))
        cure = (
            f"Name one of the bundles in it: {', '.join(inside)}."
            if inside
            else "`fedgen deploy init` writes bundles."
        )
        raise FedgenError(f"{path} is not a bundle: it has no {_MANIFEST}. {cure}")
    try:
        manifest = json.loads((path / _MANIFEST).read_bytes())
        is_newer, _ = manifest["format_version"] > FORMAT_VERSION, manifest["role"]
    except (ValueError, KeyError, TypeError):
        raise _damaged(path) from None
    if is_newer:
        raise FedgenError(f"{path} was written by a newer fedgen. Upgrade fedgen here.")
    return manifest


def _damaged(path: Path) -> FedgenError:
    return FedgenError(f"{path / _MANIFEST} is damaged. Copy the bundle again.")
