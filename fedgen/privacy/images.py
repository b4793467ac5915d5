"""Class names are public, and so is the shape of a named set. That of a user's images is not."""

import numpy as np

from fedgen.config.settings import DataSettings, Settings
from fedgen.data.images import Images
from fedgen.privacy.counts import Summaries
from fedgen.schema.base import Ask, Json
from fedgen.schema.examples import Examples
from fedgen.schema.images import ImageSchema

_SIDES = ("heights", "widths")


def answer(question: Json, rows: Images, data: DataSettings, noisy: Summaries) -> Json:
    plain = ImageSchema.answer({}, rows, data)
    counts = {side: np.array(plain[side]) for side in _SIDES}
    counts["channels"] = np.bincount(rows.shapes()[:, 0] > 1, minlength=2)
    if data.is_users_own:
        return {"classes": plain["classes"], **noisy.histograms("image_sizes", counts)}
    return {"classes": plain["classes"], **{k: (v > 0).tolist() for k, v in counts.items()}}


def agree(ask: Ask, settings: Settings) -> ImageSchema:
    """The commonest height, width and number of channels."""
    answers = ask({"about": "images"})

    def commonest(key: str) -> list[int]:
        totals = np.sum([answer[key] for answer in answers.values()], axis=0)
        return [int(cell == totals.argmax()) for cell in range(len(totals))]

    shape: Json = {side: commonest(side) for side in _SIDES}
    shape["channels"] = 3 if commonest("channels")[1] else 1
    summaries = {site: shape | {"classes": answer["classes"]} for site, answer in answers.items()}
    return ImageSchema.agree(lambda question: summaries, settings.data)


def encode(schema: ImageSchema, rows: Images) -> Examples:
    return schema.encode(rows)
