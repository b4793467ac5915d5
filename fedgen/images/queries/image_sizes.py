"""A site's class names, and how many of its images have each height, width and colour."""

from typing import Annotated, cast

import numpy as np

from fedgen.images.read.image_sets import Images, ImageSet
from fedgen.protocol.guards import OwnLimit
from fedgen.protocol.messages import Query, Reply
from fedgen.site.site import Site
from fedgen.tensors import Tensors, count_tensors

# Without `data.image_size`, larger images shrink to this: time and memory grow with its square.
MAX_DEFAULT_SIDE = 64


class Sizes(Reply):
    # Images by `heights` and by `widths`, from 1 up, and by `channels`: grey, then colour.
    counts: Annotated[Tensors, OwnLimit("sizes alone, with the policy's noise")]
    classes: Annotated[list[int] | list[str], OwnLimit("public names, or a noisy threshold")] = []


class ImageSizes(Query[Sizes]):
    def ledger_entry(self) -> str:
        return "schema-images"

    def zero(self) -> Sizes:
        sides = dict.fromkeys(("heights", "widths"), np.zeros(MAX_DEFAULT_SIDE))
        return Sizes(counts=count_tensors(sides | {"channels": np.zeros(2)}))

    def answer(self, site: Site) -> Sizes:
        images = cast(Images, site.rows.train)
        shapes = images.shapes()
        sides = shapes[:, 1:].double()
        sides *= (MAX_DEFAULT_SIDE / sides.amax(1, keepdim=True)).clamp(max=1)
        heights, widths = (
            np.bincount(side - 1, minlength=MAX_DEFAULT_SIDE)
            for side in sides.round().clamp(min=1).long().T
        )
        channels = np.bincount(shapes[:, 0] > 1, minlength=2)
        exact = {"heights": heights, "widths": widths, "channels": channels}
        classes = list(images.classes)
        if site.settings.data.is_users_own:
            if isinstance(images, ImageSet):
                classes = site.policy.class_names(classes, images.labels.numpy())
            counts = site.policy.histograms("image_sizes", exact)
        else:  # A named set has one shape, which is public.
            counts = count_tensors({name: cells > 0 for name, cells in exact.items()})
        return Sizes.model_validate({"counts": counts, "classes": classes})


QUERY = ImageSizes
