"""`fedgen deploy`."""

import math
from argparse import ArgumentParser, Namespace
from pathlib import Path

from fedgen.config.urls import as_path
from fedgen.errors import FedgenError
from fedgen.progress import log

HELP = "set up and run real sites over TLS"
_LIMITS = {
    "min_count": (int, "N", "the least data.min_count, whatever a run says (default: 5)"),
    "min_sites": (int, "N", "let a round go on with this many sites (default: it needs them all)"),
    "max_epsilon": (
        float,
        "E",
        "answer only runs with privacy=dp, and spend at most E on them all",
    ),
    "max_parameters": (int, "N", "the most weights that a message may build (default: 500000000)"),
    "max_minutes": (float, "M", "the longest work on one message (default: 240)"),
}
_DEMANDS = (
    "allow_plain",
    "allow_shared_noise",
    "allow_analyses",
    "roster",
    "dictionary",
    "person",
    "one_row_per_person",
)


def configure(parser: ArgumentParser) -> None:
    steps = parser.add_subparsers(required=True, metavar="STEP")

    def step(name: str, action: object, folder: str, summary: str) -> ArgumentParser:
        command = steps.add_parser(name, help=summary, description=summary)
        command.add_argument("folder", type=lambda text: Path(text).expanduser(), metavar=folder)
        command.set_defaults(step=action)
        return command

    init = step("init", _init, "DIR", "write one bundle for the coordinator and one for each site")
    init.add_argument("--host", required=True, help="the name or address that sites will reach")
    init.add_argument("--port", type=int, required=True, help="the one port that sites will reach")
    init.add_argument("--sites", required=True, metavar="A,B,C", help="the sites' names")
    step("coordinator", _coordinator, "DIR/coordinator", "serve the sites until stopped")
    site = step("site", _site, "DIR/SITE", "take part with this site's data until stopped")
    site.add_argument(
        "--data",
        type=as_path,
        required=True,
        metavar="FILE_OR_FOLDER",
        help="a table, a folder of tables or of images, or a database",
    )
    site.add_argument(
        "--dictionary",
        type=lambda text: Path(text).expanduser().absolute(),
        metavar="FILE",
        help="the site's dictionary (default: NAME.site.yaml beside the data, if there is one)",
    )
    person = site.add_mutually_exclusive_group()
    person.add_argument("--person", metavar="COLUMN", help="the column that says whose row it is")
    person.add_argument("--one-row-per-person", action="store_true", help="no person has two rows")
    site.add_argument(
        "--backbone",
        metavar="NAME_OR_FOLDER",
        help="the pretrained network that a run may use as data.backbone (default: none)",
    )
    plain = site.add_mutually_exclusive_group()
    plain.add_argument(
        "--allow-plain",
        action="store_true",
        help="also answer runs with aggregation=plain, which show this site's own replies",
    )
    plain.add_argument(
        "--require-secure", action="store_true", help="refuse such runs (the default)"
    )
    site.add_argument(
        "--allow-shared-noise",
        action="store_true",
        help="under --max-epsilon, also answer runs with privacy.noise=shared",
    )
    site.add_argument(
        "--allow-analyses",
        action="store_true",
        help="also answer analyses, such as regressions, whose sums are exact",
    )
    site.add_argument(
        "--roster",
        metavar="FINGERPRINT",
        help="add up only with the sites that have this fingerprint (default: the first seen)",
    )
    site.add_argument(
        "--not-identifier",
        action="append",
        default=[],
        metavar="COLUMN",
        help="a column that only looks like an identifier, so that a run may declare it as data",
    )
    for name, (kind, metavar, summary) in _LIMITS.items():
        site.add_argument(_flag(name), type=kind, metavar=metavar, help=summary)
    step("key", _key, "DIR/SITE", "make a key that only this site has ever held")


def execute(args: Namespace) -> None:
    args.step(args)


def _init(args: Namespace) -> None:
    from fedgen.runtimes.deploy.create import create_bundles

    coordinator, *sites = create_bundles(args.folder, args.host, args.port, args.sites.split(","))
    log.info("Keep this bundle, and run:\n  fedgen deploy coordinator %s", coordinator)
    log.info("Hand each site its own bundle, privately. It runs:")
    for site in sites:
        log.info("  fedgen deploy site %s --data FILE_OR_FOLDER", site)


def _coordinator(args: Namespace) -> None:
    from fedgen.runtimes.deploy.coordinator import run_coordinator

    run_coordinator(args.folder)


def _site(args: Namespace) -> None:
    from fedgen.runtimes.deploy.site import run_site

    limits = {name: value for name in _LIMITS if (value := getattr(args, name)) is not None}
    for name, value in limits.items():
        if not 0 < value < math.inf:
            raise FedgenError(f"{_flag(name)} {value:g}: must be a finite number above 0.")
    demands = {name: getattr(args, name) for name in _DEMANDS}
    demands["not_identifiers"] = "\n".join(args.not_identifier)
    if args.backbone is not None:
        from fedgen.images.backbone.files import find_folder
        from fedgen.images.backbone.network import check_installed

        check_installed()
        demands["backbone"] = str(find_folder(args.backbone))
    run_site(args.folder, args.data, limits | demands)


def _flag(name: str) -> str:
    return "--" + name.replace("_", "-")


def _key(args: Namespace) -> None:
    from fedgen.runtimes.deploy.bundle import SiteBundle
    from fedgen.runtimes.deploy.create import create_own_key

    public = create_own_key(SiteBundle.load(args.folder))
    log.info(
        "Hand %s to the coordinator, who puts it in the bundle as sites/%s and restarts.",
        public,
        public.name,
    )
