"""Who a node is. Flower's node ids are random, so they cannot put the sites in order."""

from typing import Annotated

from pydantic import NonNegativeInt

from fedgen.data.identity import Identity, identity_of
from fedgen.protocol.guards import Exact, NoValue, OwnLimit
from fedgen.protocol.messages import Query, Reply
from fedgen.site.fingerprint import has_changed_files
from fedgen.site.site import Site

_SITE = NoValue("who the site is")


class Greeting(Reply):
    # None from a spare node.
    index: Annotated[NonNegativeInt | None, _SITE] = None
    name: Annotated[str, _SITE] = ""
    rows: Annotated[NonNegativeInt, OwnLimit("the site's size, with the policy's noise")] = 0
    people: Annotated[NonNegativeInt, OwnLimit("under privacy, the noisy rows")] = 0
    holdout_rows: Annotated[NonNegativeInt, Exact()] = 0
    # Since its last greeting in this run.
    files_changed: Annotated[bool, Exact()] = False
    identity: Annotated[Identity, _SITE] = Identity()


class Hello(Query[Greeting]):
    purpose = "joining"

    def ledger_entry(self) -> str:
        return "hello"

    def answer(self, site: Site) -> Greeting:
        rows, people = site.policy.rows_and_people(site.rows.train)
        if changed := has_changed_files(site):
            site.policy.on_edit_before_resume(site.name)
        return Greeting(
            index=site.index,
            name=site.name,
            rows=rows,
            people=people,
            holdout_rows=len(site.rows.holdout),
            files_changed=changed,
            identity=identity_of(site.rows.train),
        )


QUERY = Hello
