"""Class names are public, and so is the shape of a named set. That of a user's images is not."""

import numpy as np

from fedgen.config.settings import DataSettings, Settings
from fedgen.data.images import Images
from fedgen.errors import FedgenError
from fedgen.privacy.counts import Summaries
from fedgen.schema.base import Ask, Json
from fedgen.schema.examples import Examples
from fedgen.schema.images import ImageSchema

_SIDES = ("heights", "widths")
# A count of this many deviations of its noise is taken to be real.
_SURE = 4


def answer(question: Json, rows: Images, data: DataSettings, noisy: Summaries) -> Json:
    plain = ImageSchema.answer({}, rows, data)
    counts = {side: np.array(plain[side]) for side in _SIDES}
    counts["channels"] = np.bincount(rows.shapes()[:, 0] > 1, minlength=2)
    if data.is_users_own:
        return {"classes": plain["classes"], **noisy.histograms("image_sizes", counts)}
    return {"classes": plain["classes"], **{k: (v > 0).tolist() for k, v in counts.items()}}


def agree(ask: Ask, settings: Settings) -> ImageSchema:
    """The commonest height and width, and colour unless most images are surely grey."""
    data, answers = settings.data, ask({"about": "images"})
    totals = {k: np.sum([a[k] for a in answers.values()], axis=0) for k in (*_SIDES, "channels")}
    noise = Summaries(settings.privacy).deviation("image_sizes", 3) * len(answers) ** 0.5
    least = _SURE * noise if data.is_users_own else 0
    if not data.image_size and any(totals[side].max() <= least for side in _SIDES):
        raise FedgenError(
            "The images' size does not stand out from the noise. Set data.image_size."
        )

    grey, colour = totals["channels"]
    shape: Json = {"channels": 1 if grey > max(colour, least) else 3}
    for side in _SIDES:
        shape[side] = [int(cell == totals[side].argmax()) for cell in range(len(totals[side]))]
    summaries = {site: shape | {"classes": answer["classes"]} for site, answer in answers.items()}
    return ImageSchema.agree(lambda question: summaries, data)


def encode(schema: ImageSchema, rows: Images) -> Examples:
    return schema.encode(rows)
