"""Checks across the files of simulated sites, which no site could make alone."""

from collections.abc import Mapping
from pathlib import Path

from fedgen.config.settings import Settings
from fedgen.data.identity import UnknownPerson
from fedgen.data.repeats import RepeatedRows
from fedgen.data.rows import Rows
from fedgen.data.source import source_of
from fedgen.data.split import own_rows
from fedgen.errors import FedgenError
from fedgen.modality import modality_for
from fedgen.progress import quiet
from fedgen.site.in_process import InProcess
from fedgen.site.policy import ReleasePolicy
from fedgen.tables.agree.mismatches import MismatchedSite
from fedgen.tables.person.private import check_person_is_covered
from fedgen.tables.read.repeated_rows import check_rows_stand_once
from fedgen.tables.site_table import top_of


def check_site_files(settings: Settings, paths: list[Path]) -> None:
    """Any other fault in a file is left for its site to tell."""
    with quiet():
        _check_stand_once(_read_all(settings, paths, is_lenient=False))


def check_private_site_files(settings: Settings, paths: list[Path]) -> None:
    with quiet():
        sites = _read_all(settings, paths, is_lenient=True)
        _check_stand_once(sites)
        if len(sites) == len(paths):
            _rehearse(settings, paths, sites)


def _check_stand_once(sites: Mapping[str, Rows]) -> None:
    check_rows_stand_once({name: top_of(rows) for name, rows in sites.items()})


def _read_all(settings: Settings, paths: list[Path], *, is_lenient: bool) -> dict[str, Rows]:
    sites = {}
    for path in paths:
        source = source_of(settings.data.model_copy(update={"path": path, "test_path": None}))
        try:
            sites[path.name] = source.load_leniently() if is_lenient else source.load_train()
        except RepeatedRows:
            raise
        except FedgenError:
            continue
    return sites


def _rehearse(settings: Settings, paths: list[Path], sites: Mapping[str, Rows]) -> None:
    """Noise would hide a column in other units, or one whose values are people's.

    The files are all on this machine, so they are compared exactly. Nothing of that is kept.
    """
    exact = settings.changed("privacy", name="none", noise="each")
    exact = exact.changed("data", find_rules=False, rules=None)
    modality = modality_for(exact)
    try:
        federation = InProcess(sites, ReleasePolicy(exact)).federation()
        while (settled := modality.settle_people(federation)) is not None:
            sites = _read_all(settled, paths, is_lenient=True)
            federation = InProcess(sites, ReleasePolicy(settled)).federation()
        for path in paths if settings.data.person is None else ():
            private = top_of(own_rows(settings, path))
            check_person_is_covered(top_of(sites[path.name]), private)
        modality.agree(federation)
    except (UnknownPerson, MismatchedSite):
        raise
    except FedgenError:
        pass
