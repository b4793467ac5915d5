"""Every kind of recoding that a model file or a query may name."""

from typing import Annotated

from pydantic import Field

from fedgen.tables.recodings.calendar import Calendar
from fedgen.tables.recodings.combination import Combination
from fedgen.tables.recodings.copy import Copy
from fedgen.tables.recodings.difference import Difference
from fedgen.tables.recodings.last_digits import LastDigits
from fedgen.tables.recodings.marks import Marks
from fedgen.tables.recodings.tag_set import TagSet
from fedgen.tables.recodings.within import Within

AnyRecoding = Annotated[
    Calendar | Combination | Copy | Difference | LastDigits | Marks | TagSet | Within,
    Field(discriminator="kind"),
]
