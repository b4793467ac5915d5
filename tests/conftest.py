import random
from types import SimpleNamespace

import pytest
from hypothesis import settings

import fedgen
from fedgen.cli import main
from fedgen.offline import silence_telemetry

silence_telemetry()
settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=40, database=None)
settings.load_profile("seeded")

# A whole GenFL job on `digits` in a few seconds.
QUICK = [
    "partition.num_clients=3",
    "partition.alpha=0.5",
    "strategy.name=fedavg",
    "generator.expert_turns=1",
    "generator.rounds=2",
    "generator.local_epochs=1",
    "generator.model.hidden=32",
    "downstream.rounds=2",
    "downstream.local_epochs=1",
    "downstream.synthetic_size=500",
    "evaluation.generator=false",
]


# A test that uses one of these trains a whole run.
TRAINING_FIXTURES = {"default_run", "quick", "quick_run", "run_with_mod"}


def pytest_addoption(parser):
    parser.addoption(
        "--fast", action="store_true", help="start no Ray, browser or server, and train no runs"
    )


@pytest.hookimpl(tryfirst=True)
def pytest_runtest_setup():
    """Each test gets the same private draws in this process, so that none fails by chance."""
    from fedgen.data import identity
    from fedgen.privacy import entropy

    entropy.os = SimpleNamespace(urandom=random.Random(0).randbytes)
    identity.secrets = SimpleNamespace(token_bytes=random.Random(0).randbytes)


def is_slow(item):
    return item.get_closest_marker("slow") or TRAINING_FIXTURES & set(item.fixturenames)


def pytest_collection_modifyitems(config, items):
    """The slowest files go first, so that neither worker is left with a long tail."""
    if config.getoption("--fast"):
        config.hook.pytest_deselected(items=[item for item in items if is_slow(item)])
        items[:] = [item for item in items if not is_slow(item)]
    items.sort(key=lambda item: item.path.stem not in ("test_runtimes", "test_real_sites"))


@pytest.fixture(scope="session", autouse=True)
def _private_data_root(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("FEDGEN_DATA", str(tmp_path_factory.mktemp("data")))
        yield


@pytest.fixture(scope="session")
def quick():
    return list(QUICK)


@pytest.fixture(scope="session")
def quick_run(tmp_path_factory):
    return fedgen.run(*QUICK, f"output_dir={tmp_path_factory.mktemp('quick')}")


@pytest.fixture
def cli(capsys):
    """Run the command line in this process, and return its exit code and all that it printed."""

    def call(*arguments):
        code = main([str(argument) for argument in arguments])
        printed = capsys.readouterr()
        return code, printed.out + printed.err

    return call


@pytest.fixture
def no_sweep_plots(monkeypatch):
    """They take longer than a short sweep's jobs. tests/report checks them."""
    monkeypatch.setattr("fedgen.report.sweep.plot_sections", lambda *arguments: [])


@pytest.fixture
def run_with_mod(tmp_path_factory):
    """Run the real apps in this process, with a Flower mod around the ClientApp."""
    from fedgen.config.compose import compose
    from fedgen.coordinator.pipeline import run_pipeline
    from fedgen.coordinator.preflight import preflight
    from fedgen.runs.folder import RunFolder
    from fedgen.runtimes.local import LocalGrid
    from fedgen.site.app import app as client_app

    def run(mod, *overrides):
        folder = RunFolder(tmp_path_factory.mktemp("run"))
        settings = preflight(compose(["runtime=local", f"output_dir={folder.path}", *overrides]))
        folder.start(settings, requested=settings)

        def app(message, context):
            return mod(message, context, client_app)

        run_pipeline(LocalGrid(app, settings.partition.num_clients), folder)
        return folder

    return run
