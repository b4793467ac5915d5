import json
import stat

import pytest

from fedgen.config.compose import compose
from fedgen.errors import FedgenError
from fedgen.runtimes.deploy.bundle import CoordinatorBundle, SiteBundle, with_bundle_sites
from fedgen.runtimes.deploy.keys import public_half, read_public_key


@pytest.fixture
def init(cli, tmp_path):
    def call(sites="Süd, north", host="127.0.0.1", port=8443):
        return cli("deploy", "init", tmp_path, "--host", host, "--port", port, "--sites", sites)

    return call


def test_each_party_gets_its_own_secrets_and_no_one_elses(init, tmp_path):
    assert init()[0] == 0
    coordinator = CoordinatorBundle.load(tmp_path)
    assert coordinator.sites == ("Süd", "north")
    for index, name in enumerate(coordinator.sites):
        site = SiteBundle.load(tmp_path / name)
        assert (site.name, site.index, site.address) == (name, index, "127.0.0.1:8443")
        assert public_half(site.key) == read_public_key(coordinator.public_key(name))
    files = [file for file in tmp_path.rglob("*") if file.is_file()]
    secrets = [file for file in files if b"PRIVATE KEY" in file.read_bytes()]
    assert sorted(file.relative_to(tmp_path).as_posix() for file in secrets) == [
        "Süd/node.key",
        "coordinator/server.key",
        "north/node.key",
    ]
    assert {stat.S_IMODE(file.stat().st_mode) for file in secrets} == {0o600}
    assert {stat.S_IMODE(file.parent.stat().st_mode) for file in secrets} == {0o700}


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"sites": "a,A"}, "taken"),
        ({"sites": "a,Coordinator"}, "taken"),
        ({"sites": "a,../b"}, "cannot name"),
        ({"sites": "a,,b"}, "cannot name"),
        ({"host": "https://fl.example.org"}, "--host"),
        ({"host": "fl.example.org:443"}, "--host"),
        ({"host": "0.0.0.0"}, "--host"),
        ({"host": "192.0.2.300"}, "--host"),
        ({"port": 70000}, "--port"),
    ],
)
def test_bad_arguments_write_nothing(init, tmp_path, arguments, message):
    code, printed = init(**arguments)
    assert code == 1 and message in printed
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("host", "address"), [("FL.example.org", "fl.example.org:8443"), ("::1", "[::1]:8443")]
)
def test_names_and_ipv6_addresses(init, tmp_path, host, address):
    init(host=host)
    assert SiteBundle.load(tmp_path / "north").address == address


def test_keys_are_never_replaced(init, tmp_path):
    init()
    key = (tmp_path / "north/node.key").read_bytes()
    code, printed = init()
    assert code == 1 and "exists" in printed
    assert (tmp_path / "north/node.key").read_bytes() == key


def test_a_site_makes_its_own_key_once(init, cli, tmp_path):
    init()
    site = SiteBundle.load(tmp_path / "north")
    issued = public_half(site.key)
    halves = []
    for _ in range(2):
        assert cli("deploy", "key", site.path)[0] == 0
        halves.append(read_public_key(site.path / "north.pub"))
    assert halves[0] == halves[1] == public_half(site.key) != issued


def test_bundles_of_format_1_open_and_newer_ones_ask_for_an_upgrade(tmp_path):
    shared = {"format_version": 1, "host": "fl.example.org", "port": 443}
    manifest = tmp_path / "bundle.json"
    manifest.write_text(json.dumps(shared | {"role": "coordinator", "sites": ["a", "b"]}))
    assert CoordinatorBundle.load(tmp_path).sites == ("a", "b")
    manifest.write_text(json.dumps(shared | {"role": "site", "name": "b", "index": 1}))
    assert SiteBundle.load(tmp_path).index == 1
    manifest.write_text(json.dumps(shared | {"role": "site", "format_version": 99}))
    with pytest.raises(FedgenError, match="Upgrade"):
        SiteBundle.load(tmp_path)
    manifest.write_text('{"format_ver')
    with pytest.raises(FedgenError, match="damaged"):
        SiteBundle.load(tmp_path)


def test_a_run_takes_its_sites_from_the_bundle(init, tmp_path):
    init()
    settings = with_bundle_sites(compose(["runtime=superlink", f"runtime.bundle={tmp_path}"]))
    assert (settings.data.name, settings.partition.num_clients) == ("table", 2)


@pytest.mark.parametrize(
    ("override", "message"),
    [
        ("data=digits", "Add data=table, data=image_folder"),
        ("data.path=rows.csv", "each site names its own"),
        ("partition=iid", "each real site is one client"),
        ("runtime.bundle=null", "needs runtime.bundle"),
        ("runtime.bundle={}/north", "a site's bundle"),
        ("runtime.bundle={}/nowhere", "not a bundle"),
        ("seed=0", "fedgen deploy coordinator"),
    ],
)
def test_a_run_that_cannot_start_says_why(init, cli, tmp_path, override, message):
    init()
    run = ["run", "runtime=superlink", f"runtime.bundle={tmp_path}", f"output_dir={tmp_path}/run"]
    code, printed = cli(*run, override.format(tmp_path))
    assert code == 1 and message in printed


@pytest.mark.parametrize(
    ("file", "source", "message"),
    [
        ("sites/north.pub", "sites/Süd.pub", "also the key of"),
        ("sites/north.pub", "ca.crt", "not an OpenSSH ECDSA public key"),
        ("server.key", "ca.crt", "Cannot load"),
    ],
)
def test_the_coordinator_checks_its_keys(init, cli, tmp_path, file, source, message):
    init()
    bundle = tmp_path / "coordinator"
    (bundle / file).write_bytes((bundle / source).read_bytes())
    code, printed = cli("deploy", "coordinator", bundle)
    assert code == 1 and message in printed
