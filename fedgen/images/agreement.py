"""How the sites agree on their images' shape and classes."""

from collections import defaultdict
from collections.abc import Collection
from typing import Any

from torch import Tensor

from fedgen.errors import FedgenError
from fedgen.images.backbone.backbone import Backbone
from fedgen.images.queries.class_sizes import ClassSizes
from fedgen.images.queries.image_sizes import ImageSizes, Sizes
from fedgen.images.schema import ImageSchema
from fedgen.privacy.counts import NoisyCounts
from fedgen.progress import log
from fedgen.protocol.aggregator import Total
from fedgen.protocol.federation import Federation
from fedgen.tensors import Tensors

# A noisy count of this many standard deviations is taken to be real.
_SURE = 4
# The images that a class needs, in multiples of `min_count`. A quarter of the samples of a class
# of 12 digits were copies, and none of a class of 20.
_GROUPS = 4
_NO_CLASS = "No site has data.min_count images of any class."
_NO_CLASS_IN_NOISE = (
    "No label stands out from the noise at any site. Raise privacy.epsilon, or put the images in "
    "class folders, whose names are public."
)


def agree(federation: Federation) -> ImageSchema:
    total = _ask_sizes(federation)
    schema = _schema(federation, total, _median_shape(total.sum.counts), _NO_CLASS)
    return schema.model_copy(update={"scarce": _scarce_classes(federation, schema.classes)})


def agree_privately(federation: Federation) -> ImageSchema:
    """No class is too scarce, since the noise protects each image."""
    total = _ask_sizes(federation)
    if federation.settings.data.is_users_own:
        shape = _commonest_shape(total.sum.counts, federation)
    else:
        shape = _median_shape(total.sum.counts)
    return _schema(federation, total, shape, _NO_CLASS_IN_NOISE)


def _ask_sizes(federation: Federation) -> Total[Sizes]:
    query = ImageSizes()
    return federation.total(query, query.zero(), everyone=True)


def _schema(
    federation: Federation, total: Total[Sizes], shape: tuple[int, int, int], why_no_class: str
) -> ImageSchema:
    data, (channels, height, width) = federation.settings.data, shape
    shape = (channels, data.image_size or height, data.image_size or width)
    backbone = None
    if data.backbone is not None:
        backbone = Backbone.choose(data.backbone, max(height, width), data.image_size)
        shape = backbone.shape
        log.info("Backbone: %d features from %d pixels a side", backbone.width, backbone.side)
    sites = total.by_client.values()
    if len({type(name) for site in sites for name in site.classes}) > 1:
        raise FedgenError("Some sites' labels are numbers and others' are text. Make them alike.")
    classes: Any = tuple(sorted({name for site in sites for name in site.classes}))
    if not classes:
        raise FedgenError(why_no_class)
    if data.is_users_own:
        log.info("Images: %d classes, %s pixels", len(classes), "x".join(map(str, shape)))
        _warn_of_spellings(classes, sites)
    return ImageSchema(
        shape=shape,
        classes=classes,
        binarize=data.binarize,
        resize=data.is_users_own or backbone is not None,
        backbone=backbone,
    )


def _scarce_classes(federation: Federation, classes: tuple) -> tuple[int, ...]:
    """A public set hides nobody."""
    settings = federation.settings
    is_trained = settings.generator is not None and settings.generator.load is None
    if not is_trained or not settings.data.is_users_own:
        return ()
    query, least = ClassSizes(classes=tuple(map(str, classes))), _GROUPS * federation.min_count
    sizes = federation.total(query, query.zero(), everyone=True).sum.counts[""]
    scarce = tuple((sizes < least).nonzero()[:, 0].tolist())
    rule = f"A generator needs {least} images of a class, {_GROUPS} times data.min_count"
    if len(scarce) == len(classes):
        raise FedgenError(f"{rule}, or it would copy them. No class has so many.")
    if scarce:
        names = ", ".join(str(classes[label]) for label in scarce)
        log.warning("%s. Samples lack these: %s.", rule, names)
    return scarce


def _median_shape(counts: Tensors) -> tuple[int, int, int]:
    """In colour if any image is."""
    return 3 if counts["channels"][1] else 1, _median(counts["heights"]), _median(counts["widths"])


def _median(counts: Tensor) -> int:
    return int((2 * counts.cumsum(0) < counts.sum()).sum()) + 1


def _commonest_shape(noisy: Tensors, federation: Federation) -> tuple[int, int, int]:
    """In colour unless most images are surely grey."""
    settings, sides = federation.settings, (noisy["heights"], noisy["widths"])
    at_one_site = NoisyCounts(settings.privacy).deviation("image_sizes", len(noisy))
    least = _SURE * at_one_site * len(federation.clients) ** 0.5
    if not settings.data.image_size and any(side.max() <= least for side in sides):
        raise FedgenError(
            "The images' size does not stand out from the noise. Set data.image_size."
        )
    grey, colour = noisy["channels"].tolist()
    height, width = (int(side.argmax()) + 1 for side in sides)
    return 1 if grey > max(colour, least) else 3, height, width


def _warn_of_spellings(classes: tuple[str, ...], sites: Collection[Sizes]) -> None:
    """`A` and `a` may be two classes, but hardly if no site has both."""
    alike = defaultdict(set)
    for name in classes:
        alike[str(name).strip().casefold()].add(name)
    for names in alike.values():
        if len(names) > 1 and not any(names <= set(site.classes) for site in sites):
            spellings = " and ".join(map(repr, sorted(names)))
            log.warning("%s count as different classes. If they are one, rename them.", spellings)
