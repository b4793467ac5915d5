"""The checks that need the models and the data. They come before any process is started."""

from fedgen.compute import find_device
from fedgen.config.private import is_fitted_to_sums
from fedgen.config.settings import ROLES, Settings
from fedgen.coordinator.analyses import check_analyses
from fedgen.coordinator.protection import protection_of
from fedgen.coordinator.strategies import check_strategy, strategy_type
from fedgen.coordinator.tracking import check_tracker
from fedgen.data.source import source_of
from fedgen.data.split import SimulatedSplit
from fedgen.errors import FedgenError
from fedgen.learning.model import Generator
from fedgen.learning.spec import ModelSpec
from fedgen.modality import modality_for
from fedgen.progress import log
from fedgen.protocol.secure_total import MAX_REAL_SITES, MIN_SITES
from fedgen.registry import passed_classes
from fedgen.runs.folder import RunFolder
from fedgen.runs.model_file import load_model


def preflight(settings: Settings) -> Settings:
    """Refuse what cannot run, and fill in what the models and the data decide."""
    RunFolder(settings.output_dir).check_unused()
    # With a cluster or real sites, the GPUs may all be on other machines.
    if settings.runtime.address is None and settings.runtime.name != "superlink":
        find_device(settings.device)
    if settings.runtime.name != "superlink":
        check_tracker(settings)
    if settings.runtime.name == "superlink" and settings.attack.name != "none":
        raise FedgenError(f"attack.name={settings.attack.name} is for simulations, not real sites.")
    if settings.runtime.name == "superlink" and passed_classes():
        raise FedgenError("Real sites cannot be sent plugins. Install them there as a package.")
    for role in ROLES:
        if getattr(settings, role) is not None:
            settings = _adopt_loaded(settings, role)
            ModelSpec.of(settings.stage(role)).check(settings.data.modality)
            check_strategy(settings, role)
    protection_of(settings).check()
    _check_attack_has_target(settings)
    check_analyses(settings)
    return with_aggregation(_count_clients(_adapt_to_unlabelled(settings)))


def with_aggregation(settings: Settings) -> Settings:
    """Secure by default where sites bring their own files, and enough of them are in each total."""
    obstacle = _why_not_secure(settings)
    demanded = protection_of(settings).aggregation(obstacle)
    if demanded == "secure" and obstacle:
        raise FedgenError(f"aggregation=secure {obstacle}.")
    has_files = settings.partition.name == "files"
    if has_files and obstacle and demanded is None:
        log.info(
            "This run has aggregation=plain, so the coordinator reads each site's replies: "
            "secure %s. A real site needs --allow-plain for that.",
            obstacle,
        )
    default = "secure" if has_files and not obstacle else "plain"
    return settings.model_copy(update={"aggregation": demanded or default})


def _why_not_secure(settings: Settings) -> str | None:
    sites = settings.partition.num_clients or 1
    if sites < MIN_SITES:
        return f"needs at least {MIN_SITES} sites, and this run has {sites}"
    if sites > MAX_REAL_SITES and settings.runtime.name == "superlink":
        return f"takes at most {MAX_REAL_SITES} real sites, and this run has {sites}"
    for role in ROLES:
        stage = getattr(settings, role)
        if stage is not None and strategy_type(stage).needs_single_updates:
            return f"hides the single updates that {role}.strategy.name={stage.strategy.name} needs"
        if stage is not None and round(sites * stage.fraction) < MIN_SITES:
            return (
                f"needs at least {MIN_SITES} sites in a round, which "
                f"{role}.fraction={stage.fraction:g} of {sites} does not give"
            )
    return None


def _check_attack_has_target(settings: Settings) -> None:
    """An attack that changes nothing would pass for one that was withstood."""
    attack, generator, downstream = settings.attack, settings.generator, settings.downstream
    if attack.name not in ("scale", "noise") or not attack.share:
        return
    trains = generator and generator.load is None and not is_fitted_to_sums(generator.name)
    if not trains and not (downstream and downstream.rounds):
        raise FedgenError(
            f"attack.name={attack.name} spoils the weights that clients train, and in this run "
            "they train none. Use attack.name=label_flip, or set downstream.rounds."
        )


def _adopt_loaded(settings: Settings, role: str) -> Settings:
    path = settings.stage(role).load
    if path is None:
        return settings
    spec, _ = load_model(path, role)
    if spec.role != role:
        raise FedgenError(f"{role}.load={path} holds a {spec.role} model.")
    if role in settings.explicit and settings.stage(role).name != spec.kind:
        raise FedgenError(f"{role}={settings.stage(role).name}, but {path} holds a {spec.kind}.")
    if role == "generator":
        remedy = "class_experts" if spec.class_experts else "none"
        settings = settings.changed(role, skew_remedy=remedy)
    return settings.changed(role, name=spec.kind, model=spec.options)


def _adapt_to_unlabelled(settings: Settings) -> Settings:
    generator, downstream = settings.generator, settings.downstream
    if generator is None or downstream is None or downstream.synthetic == "none":
        return settings
    model_type = ModelSpec.of(generator).model_type
    if issubclass(model_type, Generator) and model_type.labelled:
        return settings
    if "downstream.synthetic" in settings.explicit:
        raise FedgenError(
            f"downstream.synthetic={downstream.synthetic} needs labelled samples, "
            f"which generator={generator.name} does not make."
        )
    log.info("generator=%s brings downstream.synthetic=none", generator.name)
    return settings.changed("downstream", synthetic="none")


def _count_clients(settings: Settings) -> Settings:
    if settings.runtime.name == "superlink":
        return settings
    if settings.partition.name != "files":
        return settings.changed("partition", num_clients=len(SimulatedSplit(settings)))
    paths = source_of(settings.data).site_paths()
    settings = settings.changed("partition", num_clients=len(paths))
    modality_for(settings).check_site_files(settings, paths)
    return settings
