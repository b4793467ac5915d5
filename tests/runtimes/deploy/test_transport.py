"""Messages between a ServerApp's grid and a site's node, through a real SuperLink over TLS."""

import socket
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing
from types import SimpleNamespace

import numpy as np
import psutil
import pytest
from flwr.app import Array, ArrayRecord, ConfigRecord, Message, RecordDict
from flwr.common.serde import run_from_proto
from flwr.proto.runtime_pb2 import PullTaskInputRequest
from flwr.supercore.protobuf.client import ProtobufClient

from fedgen.runtimes import flower
from fedgen.runtimes.deploy.bundle import CoordinatorBundle, SiteBundle
from fedgen.runtimes.deploy.create import create_bundles
from fedgen.runtimes.deploy.fab import build_fab
from fedgen.runtimes.deploy.keys import read_private_key
from fedgen.runtimes.deploy.processes import start_child
from fedgen.runtimes.deploy.superlink import serve_superlink

pytestmark = pytest.mark.slow

SILENCE_SECONDS = 3
TOKEN, SECRET = "token", bytes(32)


def impatient_superlink(*arguments):
    flower.SILENCE_SECONDS = SILENCE_SECONDS
    serve_superlink(*arguments)


@pytest.fixture(scope="module")
def link(tmp_path_factory):
    root = tmp_path_factory.mktemp("transport")
    with ExitStack() as stack:
        patch = stack.enter_context(pytest.MonkeyPatch.context())
        patch.setenv("FLWR_HOME", str(root / "flower"))
        public, private = (
            stack.enter_context(socket.create_server(("127.0.0.1", 0))) for _ in "ab"
        )
        create_bundles(root, "127.0.0.1", public.getsockname()[1], ["north"])
        tls, site = CoordinatorBundle.load(root).tls, SiteBundle.load(root / "north")
        key = read_private_key(site.key)
        keys = {"north": flower.public_key_bytes(key.public_key())}
        arguments = public, private, tls, keys, TOKEN, SECRET
        patch.setenv("FLWR_INTERNAL_GRPC_FLEET_API", "1")  # It must open no port beside the gate.
        superlink = start_child(impatient_superlink, *arguments, method="spawn")
        stack.callback(superlink.kill)

        address, authority = f"127.0.0.1:{private.getsockname()[1]}", tls.authority.read_bytes()
        node = stack.enter_context(closing(flower.Node(site.address, authority, key)))
        node.join()
        with closing(flower.Control(address, authority, TOKEN)) as control:
            run_id = control.start(build_fab(), {})
        with closing(flower.TaskQueue(address, authority, SECRET)) as tasks:
            grid = flower._quick_grid()(address, False, authority, token=tasks.next_token())
        stack.callback(grid.close)
        grid.set_run(run_from_proto(grid._runtime_client.PullTaskInput(PullTaskInputRequest()).run))
        flower.begin_simulated_run(run_id, grid.node.node_id)
        yield SimpleNamespace(grid=grid, node=node, process=psutil.Process(superlink.pid))


@pytest.fixture
def paths(monkeypatch):
    """Of all requests that the grid and the node make."""
    paths, call = [], ProtobufClient._unary_unary

    def record(client, **request):
        paths.append(request["path"])
        return call(client, **request)

    monkeypatch.setattr(ProtobufClient, "_unary_unary", record)
    return paths


def exchange(link, *contents):
    """The site sends back what it gets. Returns the first reply."""

    def answer():
        while not link.node.answer_next(lambda message: Message(message.content, reply_to=message)):
            pass

    with ThreadPoolExecutor(1) as pool:
        for _ in contents:
            pool.submit(answer)
        messages = [Message(content, *link.grid.get_node_ids(), "query") for content in contents]
        replies = link.grid.send_and_receive(messages, timeout=600)
    answered = [reply.metadata.reply_to_message_id for reply in replies]
    assert sorted(answered) == sorted(message.metadata.message_id for message in messages)
    return replies[0]


def small():
    return RecordDict({"fields": ConfigRecord({"tensors": b"\0\xff" * 1000})})


def large(seed):
    weights = np.random.default_rng(seed).integers(0, 256, 6 * 2**20, dtype=np.uint8)
    return RecordDict({"tensors": ArrayRecord({"safetensors": Array(weights)})})


def test_after_the_first_a_small_message_and_its_reply_take_no_pieces(link, paths):
    assert exchange(link, small()).content["fields"] == small()["fields"]
    assert "/v1/fleet/pull-object" in paths  # As a site of an earlier release needs it.
    paths.clear()
    assert exchange(link, small()).content["fields"] == small()["fields"]
    assert not [path for path in paths if "object" in path or "confirm" in path]


def test_the_superlink_listens_on_the_gates_two_ports_alone(link):
    assert [c.status for c in link.process.net_connections()].count(psutil.CONN_LISTEN) == 2


def test_a_large_message_arrives_in_pieces(link):
    arrays = (content["tensors"] for content in (large(0), exchange(link, large(0)).content))
    assert np.array_equal(*(record["safetensors"].numpy() for record in arrays))


def test_no_upload_keeps_the_coordinator_from_watching_the_other_sites(link, paths):
    exchange(link, large(2), large(3))
    assert "/v1/runtime/pull-messages" not in paths[paths.index("/v1/runtime/pull-object") :]


def test_an_upload_that_breaks_off_is_given_up(link, monkeypatch):
    def die(request):
        raise SystemExit

    with monkeypatch.context() as patch:
        patch.setattr(link.node._client, "PushObject", die)
        assert exchange(link, large(1)).error.reason == "its reply broke off"
    assert exchange(link, small()).has_content()
