"""What each field of a reply tells about people. The site's policy acts on it.

A field is declared as `counts: Annotated[Tensors, ByValue()]`. One without a guard cannot leave.
"""

from dataclasses import dataclass

from pydantic import BaseModel


class Guard:
    pass


class ByValue(Guard):
    """Each cell counts those who hold some value.

    Unless the reply is masked, the policy empties the cells of fewer than `min_count` people.
    Where cells count rows, `Reply.held_by` gives their people.
    """


class NamedValues(Guard):
    """By column, a `frequent` list of values with their people. The policy drops the rare ones."""


class OnlyInTotal(Guard):
    """Too fine to be read site by site. The policy lets it leave only inside a masked total."""


class Noised(Guard):
    """Sums that one person moves by an L2 norm of 1 at most, all of the reply's together.

    The policy adds noise for `Query.budget_share`. Without privacy it refuses them.
    """


class Exact(Guard):
    """It names no value, but one row can change it. A private site sends the field's default."""


@dataclass(frozen=True)
class NoValue(Guard):
    """It describes a whole column, table or site, and names no value."""

    what: str


@dataclass(frozen=True)
class OwnLimit(Guard):
    """An exception: no cell stands for a group of people, so its code keeps to a limit itself."""

    how: str


def guards_of(reply_type: type[BaseModel]) -> dict[str, Guard]:
    guards = {}
    for name, field in reply_type.model_fields.items():
        declared = [entry for entry in field.metadata if isinstance(entry, Guard)]
        if len(declared) != 1:
            raise TypeError(f"{reply_type.__name__}.{name} needs one guard.")
        guards[name] = declared[0]
    return guards
