"""Looks for copies of real images among the samples of each class."""

from fedgen.errors import FedgenError
from fedgen.images.queries.image_copies import SAMPLES_A_CLASS, Copies, ImageCopies
from fedgen.learning.model import ImageGenerator
from fedgen.learning.spec import ModelSpec
from fedgen.report.verdict import Audit, Fault, percent
from fedgen.scoring.evaluator import Evaluator

_COPIES_FAIL = 0.05
_NO_COPIES = (
    "No class's samples copy a real image. There is no pass, since nothing says which images are "
    "of one person."
)


def audit(generator: ImageGenerator, evaluator: Evaluator) -> Audit:
    settings, classes = evaluator.settings, generator.schema.classes
    if not settings.data.is_users_own:  # A public set hides nobody.
        return Audit()
    query = ImageCopies(
        spec=ModelSpec.of(settings.stage("generator")), model=generator.state_dict()
    )
    try:
        copies = evaluator.federation.total(query, Copies.zero(len(classes))).sum.counts[""]
    except FedgenError as error:
        why = " ".join(str(error).split())
        return Audit(untested=f"The sites could not look for copies: {why}")
    shares = (copies / SAMPLES_A_CLASS).clamp(max=1).tolist()
    faults = tuple(
        Fault("fail", share, f"{percent(share)} of the samples of {name!r} copy a real image.")
        for name, share in zip(classes, shares, strict=True)
        if share >= _COPIES_FAIL
    )
    return Audit(faults, untested=None if faults else _NO_COPIES)
