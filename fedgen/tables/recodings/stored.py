"""Every kind of recoding that a model file or a query may name."""

from typing import Annotated

from pydantic import Field

from fedgen.tables.recodings.difference import Difference

AnyRecoding = Annotated[Difference, Field(discriminator="kind")]
