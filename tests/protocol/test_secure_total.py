"""Secure totals with real masks: what they add up to, and what a site will not go along with."""

import itertools
import secrets
import shutil
import uuid
from typing import Annotated

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from real_sites import RealSites

from fedgen.coordinator.transport import GridTransport
from fedgen.errors import FedgenError
from fedgen.protocol import masks
from fedgen.protocol.aggregator import Aggregator
from fedgen.protocol.federation import Federation
from fedgen.protocol.fixed_point import VectorLayout
from fedgen.protocol.guards import NoValue
from fedgen.protocol.messages import BadReply, Client, Query, Reply
from fedgen.protocol.roster import Roster, SiteKeys
from fedgen.protocol.secure_total import UnmaskedAggregator, sites_needed
from fedgen.registry import QUERIES
from fedgen.site.queries.hello import Hello
from fedgen.site.queries.train import Update
from fedgen.tables.queries.frequent_values import FrequentValues
from fedgen.tables.site_table import ColumnSelection
from fedgen.tensors import Tensors, count_tensors

SITES = 5


class Numbers(Reply):
    sums: Annotated[Tensors, NoValue("a test")]
    secret: Annotated[str, NoValue("a test")] = ""
    min_count: Annotated[int, NoValue("a test")] = 0


class Powers(Query[Numbers]):
    """Site i answers 2^i, so a total shows whom it covers."""

    may_lack_sites = True
    topic: str = ""

    def answer(self, site) -> Numbers:
        policy, sums = site.policy, count_tensors({"power": 2**site.index})
        return Numbers(sums=sums, secret=policy.shared_secret.hex(), min_count=policy.min_count)


QUERY = Powers
ZERO = Numbers(sums=count_tensors({"power": 0}))


@pytest.fixture(scope="module", autouse=True)
def _known_query():
    with pytest.MonkeyPatch.context() as patch:
        patch.setitem(QUERIES.built_in, Powers.name(), __name__)
        yield


def federation_of(sites, key=None):
    chosen = sites.settings()
    transport = GridTransport(sites.grid, chosen.runtime)
    federation = Federation(transport, chosen, key or uuid.uuid4().hex)
    nodes = zip(sites.names, sites.grid.get_node_ids(), strict=True)
    federation.clients = [Client(i, name, node) for i, (name, node) in enumerate(nodes)]
    federation.each(Hello())
    return federation


@pytest.fixture(scope="module")
def shared(tmp_path_factory):
    sites = RealSites(tmp_path_factory.mktemp("sites"), dict.fromkeys("abcde", 10))
    sites.flags = {name: {"min-sites": 3} for name in sites.names}
    sites.flags["c"]["min-count"] = 8
    federation = federation_of(sites)
    assert federation.min_count == 8
    return sites, federation


@pytest.fixture
def sites(shared):
    yield shared[0]
    shared[0].is_deaf = shared[0].is_late = lambda index, request: False


@pytest.fixture
def federation(shared):
    return shared[1]


def new_query():
    return Powers(topic=secrets.token_hex())


def is_unmasking(request):
    return request.fields["query"] == "unmask"


class Cheat:
    """A coordinator that keeps to no rule. Each step returns the replies and the refusals."""

    def __init__(self, federation, asked=range(SITES), roster=None, is_recoverable=True):
        self.federation, self.clients = federation, [federation.clients[i] for i in asked]
        self.terms = masks.Terms(
            nonce=secrets.token_hex(16),
            roster=roster or federation._roster,
            asked=tuple(asked),
            layout=VectorLayout.of(ZERO.tensors()),
            is_recoverable=is_recoverable,
        )

    def ask(self, query):
        queries = query if isinstance(query, dict) else dict.fromkeys(self.clients, query)
        self.replies, refusals = self.federation.send(queries, lambda _, reply: reply, self.terms)
        return refusals

    def sign(self, covered, signers):
        """The signatures of those who give one."""
        request = masks.Survivors(nonce=self.terms.nonce, roster=self.terms.roster, covered=covered)
        requests = {self.federation.clients[index]: request for index in signers}
        replies, _ = self.federation.send(requests, lambda _, reply: reply.fields["body"])
        return {client.index: body["signature"] for client, body in replies.items()}

    def unmask(self, index, covered, signatures=None):
        signatures = self.sign(covered, covered) if signatures is None else signatures
        place = self.terms.asked.index(index)
        boxes = {str(c.index): r.tensors["boxes"][place].clone() for c, r in self.replies.items()}
        terms, client = self.terms, self.federation.clients[index]
        request = masks.Unmasking(
            nonce=terms.nonce,
            roster=terms.roster,
            covered=covered,
            signatures=signatures,
            boxes=boxes,
        )
        return self.federation.send({client: request}, lambda _, reply: reply)[1].get(client.name)


# Mostly none, so that many patterns leave enough sites.
FAULTS = st.sampled_from([None] * 6 + ["deaf", "late", "deaf at unmasking", "late at unmasking"])


@settings(max_examples=25)
@given(faults=st.lists(FAULTS, min_size=SITES, max_size=SITES))
def test_any_pattern_of_dropouts_gives_the_exact_total_or_none(shared, faults):
    sites, federation = shared

    def has(fault):
        return lambda i, request: faults[i] == fault + " at unmasking" * is_unmasking(request)

    sites.is_deaf, sites.is_late, sites.sent = has("deaf"), has("late"), []
    covered = [i for i, fault in enumerate(faults) if fault not in ("deaf", "late")]
    try:
        if len(covered) >= 4 and faults.count(None) >= 3:
            total = federation.total(new_query(), ZERO)
            assert total.sum.sums["power"] == sum(2**i for i in covered)
            assert [client.index for client in total.by_client] == covered
            assert not any(reply.sums for reply in total.by_client.values())
        else:
            with pytest.raises(FedgenError, match="this total needs"):
                federation.total(new_query(), ZERO)
    finally:
        sites.is_deaf = sites.is_late = lambda index, request: False
    # Late shares included, all that was revealed is for one set of sites, or too few for none.
    opened = {tuple(r.fields["body"]["covered"]) for _, r, _ in sites.sent if is_unmasking(r)}
    assert opened <= ({tuple(covered)} if len(covered) >= 4 else set())


def test_sites_share_a_secret_and_the_highest_min_count(federation):
    replies = federation.total(new_query(), ZERO).by_client.values()
    ((secret, min_count),) = {(reply.secret, reply.min_count) for reply in replies}
    assert len(secret) == 64 and secret != "00" * 32 and min_count == 8
    assert secret not in (federation.settings.output_dir / "roster.json").read_text()


@pytest.mark.parametrize("step", [is_unmasking, lambda request: not is_unmasking(request)])
def test_a_total_waits_for_sites_that_it_cannot_do_without(sites, federation, step):
    calls = itertools.count()
    sites.is_deaf = lambda i, request: step(request) and next(calls) < 3
    assert federation.total(new_query(), ZERO).sum.sums["power"] == 2**SITES - 1


def test_a_resumed_run_gets_the_same_total_again_or_none(sites, federation):
    query, whole = new_query(), new_query()
    federation.total(whole, ZERO)
    sites.is_deaf = lambda i, request: i == 0
    first = federation.total(query, ZERO).sum.sums["power"]
    with pytest.raises(FedgenError, match="must cover the same sites again"):
        federation.total(whole, ZERO)

    sites.is_deaf, sites.sent = lambda i, request: False, []
    resumed = federation_of(sites, federation.run_key)
    assert resumed.total(query, ZERO).sum.sums["power"] == first
    assert list(resumed.missed) == ["a"]
    resumed.total(query, ZERO)
    vectors = [reply.tensors["vector"] for _, _, reply in sites.sent if "vector" in reply.tensors]
    assert len(set(torch.cat(vectors).tolist())) == sum(map(len, vectors))


def test_a_total_that_needs_every_site_takes_one_exchange_and_reveals_no_share(sites, federation):
    query, sites.sent = new_query(), []
    assert federation.total(query, ZERO, everyone=True).sum.sums["power"] == 2**SITES - 1
    assert [list(reply.tensors) for _, _, reply in sites.sent] == [["vector"]] * SITES
    counts = [int(reply.tensors["vector"][-1]) for _, _, reply in sites.sent]
    for size in range(1, SITES):
        assert all(sum(few) % 2**64 != size for few in itertools.combinations(counts, size))
    refusals = Cheat(federation, range(SITES - 1), is_recoverable=False).ask(query)
    assert len(refusals) == SITES - 1 and "over other sites" in refusals["a"]


def test_a_site_never_masks_twice_with_one_nonce(federation):
    cheat = Cheat(federation)
    assert not cheat.ask(new_query())
    assert set(cheat.ask(new_query()).values()) == {"This site has used these masks already."}


def test_a_site_unmasks_one_set_of_sites_however_it_is_asked(federation):
    query, first, second = new_query(), Cheat(federation), Cheat(federation)
    assert not first.ask(query) and not second.ask(query)
    assert "must cover 4 sites" in first.unmask(0, (0, 1, 2))
    assert "must cover 4 sites" in first.unmask(0, (0, 1, 1, 1))
    assert "include this one" in first.unmask(0, (1, 2, 3, 4), {})
    assert first.unmask(0, (0, 1, 2, 3)) is None
    for cheat in (first, second):
        assert "over other sites" in cheat.unmask(0, (0, 1, 2, 3, 4))


def test_sites_that_are_told_of_different_survivors_give_no_shares(federation):
    cheat = Cheat(federation)
    assert not cheat.ask(new_query())
    told = {(0, 1, 2, 3): (0, 1), (0, 2, 3, 4): (2, 3), (1, 2, 3, 4): (4,)}
    signatures = {}
    for covered, signers in told.items():
        signatures |= cheat.sign(covered, signers)
    assert len(signatures) == SITES and list(cheat.sign((0, 1, 2, 3), range(4))) == [0, 1]
    for covered, signers in told.items():
        assert "Too few sites have signed" in cheat.unmask(signers[0], covered, signatures)


def test_a_site_that_has_lost_its_record_of_masks_has_lost_their_key(tmp_path):
    federation = federation_of(RealSites(tmp_path, dict.fromkeys("abc", 10)))
    cheat = Cheat(federation, range(3), is_recoverable=False)
    assert not cheat.ask(Powers())
    shutil.rmtree(tmp_path / "a" / federation.run_key)
    assert "no longer has its state" in cheat.ask(Powers())["a"]


@pytest.mark.parametrize("count", range(3, 6))
def test_no_lies_about_dropouts_unmask_fewer_than_three_sites(count):
    """Each site may be told of any set that it accepts. This tries every combination."""
    asked, needed = range(count), masks.shares_needed(count)
    sizes = range(sites_needed(Powers(), count), count + 1)
    sets = [covered for size in sizes for covered in itertools.combinations(asked, size)]
    for told in itertools.product(*([s for s in sets if site in s] for site in asked)):
        shares = [pair for covered in told for pair in masks.uncancelled(asked, covered)]
        known = {frozenset(pair) for pair in set(shares) if shares.count(pair) >= needed}
        for few in itertools.combinations_with_replacement(asked, 2):
            hiding = masks.uncancelled(asked, few)
            assert not all(frozenset(pair) in known for pair in hiding)


def test_sites_that_were_asked_different_things_unmask_nothing(federation):
    cheat = Cheat(federation)
    cheat.ask({client: Powers(topic=str(client.index == 0)) for client in cheat.clients})
    for index in range(SITES):
        why = "asked something else" if index else "Too few sites have signed"
        assert why in cheat.unmask(index, tuple(range(SITES)))


def test_a_site_sends_no_sum_without_masks_or_with_too_few_others(federation, monkeypatch):
    with pytest.raises(FedgenError, match="only with masks"):
        federation.each(new_query(), everyone=True)
    values = FrequentValues(selection=ColumnSelection(kinds={"ward": "category"}))
    refusals = Cheat(federation, is_recoverable=False).ask(values)
    assert "does not name its own values" in refusals["a"]
    assert "must cover 3 sites" in Cheat(federation, (0, 1)).ask(new_query())["a"]
    monkeypatch.setattr(Powers, "may_lack_sites", False)
    assert "must cover 5 sites" in Cheat(federation, range(4)).ask(new_query())["a"]


def test_a_site_refuses_a_roster_that_the_coordinator_made_up(federation):
    run, genuine = federation.run_key, federation._roster.members
    puppets = [
        SiteKeys(bytes([i]) * 32, bytes(32), run, i).member(genuine[i].name, 5)
        for i in range(SITES)
    ]
    swapped = genuine[1].model_copy(update={"exchange_key": puppets[1].exchange_key})
    for members, why in [
        ((genuine[0], *puppets[1:]), "does not accept it"),
        ((genuine[0], swapped, *genuine[2:]), "false signature for b"),
        (tuple(puppets), "this site's key"),
    ]:
        assert why in Cheat(federation, roster=Roster(run=run, members=members)).ask(Powers())["a"]


def test_an_operator_can_demand_a_fingerprint(tmp_path, caplog):
    sites = RealSites(tmp_path, dict.fromkeys("abc", 10))
    sites.flags["b"] = {"roster": "ask"}
    with pytest.raises(FedgenError, match=r"b: The roster of a, b, c has") as refusal:
        federation_of(sites).total(Powers(), ZERO)
    fingerprint = str(refusal.value).split()[-1].rstrip(".")
    assert (tmp_path / "a/roster.txt").read_text() == fingerprint
    assert f"{fingerprint}. This site keeps to it" in caplog.text
    sites.flags["b"] = {"roster": fingerprint}
    assert federation_of(sites).total(Powers(), ZERO).sum.sums["power"] == 7


@pytest.mark.parametrize("flags", [{}, {"min-sites": 5}])
def test_every_total_covers_all_sites_unless_each_operator_allows_fewer(tmp_path, flags):
    sites = RealSites(tmp_path, dict.fromkeys("abcde", 10))
    sites.flags = {name: {"min-sites": 3} for name in "abcd"} | {"e": flags}
    federation = federation_of(sites)
    assert federation.total(new_query(), ZERO).sum.sums["power"] == 31
    assert "must cover 5 sites" in Cheat(federation, range(4)).ask(new_query())["a"]
    assert "no site shares its seeds" in Cheat(federation).ask(new_query())["a"]


def test_a_question_that_is_changed_a_little_still_covers_the_same_sites(federation, monkeypatch):
    monkeypatch.setattr(Powers, "occasion", lambda self: "round 1")
    federation.total(new_query(), ZERO)
    refusals = Cheat(federation, range(SITES - 1), is_recoverable=False).ask(new_query())
    assert "over other sites" in refusals["a"]


def test_false_shares_are_an_error_and_no_wrong_total(federation, monkeypatch):
    def lie(request, keys, *rest):
        shares = reveal(request, keys, *rest)
        shares.shares["seeds"][0, 0] ^= keys.index == 0
        return shares

    reveal = masks.reveal
    monkeypatch.setattr(masks, "reveal", lie)
    with pytest.raises(FedgenError, match="did not cancel"):
        federation.total(new_query(), ZERO)


def total_of(aggregator, replies, zero):
    by_client = {Client(n, str(n), n): reply for n, reply in enumerate(replies)}
    queries = dict.fromkeys(by_client, Powers())
    return aggregator.total(lambda queries, check: (by_client, {}), queries, zero).sum


@given(weights=st.lists(st.integers(1, 10**6), min_size=3, max_size=9), seed=st.integers(0, 99))
def test_integer_sums_give_the_means_of_plain_aggregation(weights, seed):
    def update(part, rows, values):
        model = {f"{part}.w": values, f"{part}.batches": torch.tensor(7)}
        return Update(rows=count_tensors({f"{part}.": rows}), model=model)

    values = torch.from_numpy(np.random.default_rng(seed).normal(size=(9, 2, 3))).float()
    replies = [update(n % 2, rows, values[n]) for n, rows in enumerate(weights)]
    parts = [update(part, 0, torch.zeros(2, 3)).tensors() for part in (0, 1)]
    zero = replies[0].with_tensors({k: 0 * v for part in parts for k, v in part.items()})
    secure, plain = (total_of(kind(), replies, zero) for kind in (UnmaskedAggregator, Aggregator))
    torch.testing.assert_close(secure.tensors(), plain.tensors(), rtol=0, atol=1e-6)


@given(first=st.integers(1 - 2**63, 2**63 - 1), last=st.integers(-(2**63), 2**63 - 1))
def test_whole_numbers_are_exact_if_their_total_fits(first, last):
    replies = [Numbers(sums=count_tensors({"power": value})) for value in (first, last, -first)]
    assert int(total_of(UnmaskedAggregator(), replies, ZERO).sums["power"]) == last


@pytest.mark.parametrize(("value", "why"), [(-2e11, "overflow"), (torch.nan, "NaN")])
def test_a_value_that_does_not_fit_is_an_error(value, why):
    reply = Numbers(sums={"x": torch.tensor([1.0, value])})
    with pytest.raises(BadReply, match=why):
        VectorLayout.of(reply.tensors()).check(reply, sites=3)
