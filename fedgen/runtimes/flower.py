"""The one module that reaches into Flower's internals. All others use its public API alone.

A test compares what is imported here with a record, and says what a new Flower has changed.
Functions import what they need when called, since the SuperLink and the command line are slow to.
"""

import hashlib
import os
import secrets
import sys
import threading
import time
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import suppress
from functools import partial
from pathlib import Path
from queue import Queue
from typing import TYPE_CHECKING, Any

import httpx
from flwr.app import Error, Message
from flwr.common import constant as common
from flwr.supercore import constant as core
from flwr.supercore.run import Run
from flwr.supercore.task_identity import TaskIdentity

if TYPE_CHECKING:
    from cryptography.hazmat.primitives.asymmetric import ec

FlowerRun = Run
APP_CRASHED = common.ErrorCode.CLIENT_APP_CRASHED
PUBLIC_KEY_HEADER = core.FLEET_HTTP_PUBLIC_KEY_HEADER
# The SuperLink refuses a signature that is older, or further in the future, by so many seconds.
MAX_CLOCK_BEHIND, MAX_CLOCK_AHEAD = common.TIMESTAMP_TOLERANCE, common.SYSTEM_TIME_TOLERANCE
# The slow imports that the coordinator's child processes inherit.
SUPERLINK_MODULES = ("flwr.superlink.runtime", "flwr.superlink.main")
# A site counts as gone after so long without a heartbeat, or without the next piece of its reply.
SILENCE_SECONDS = common.HEARTBEAT_PATIENCE * common.HEARTBEAT_DEFAULT_INTERVAL
# The first and the longest pause before an announced piece of a message is asked for again.
_FIRST_PAUSE_SECONDS, _LONGEST_PAUSE_SECONDS = 0.02, 0.5
_MAX_RETRY_SECONDS = 2


def begin_simulated_run(run_id: int, server_node: int) -> FlowerRun:
    """Outside Flower's own runtimes nothing sets the identity, and `Message` needs it."""
    TaskIdentity.run_id, TaskIdentity.node_id, TaskIdentity.task_id = run_id, server_node, 1
    return Run.create_empty(run_id)


def assign_id(message: Message, identifier: str | None = None) -> None:
    """As Flower's grids do. The id has no setter, and must look like a SHA-256 digest."""
    message.metadata.__dict__["_message_id"] = identifier or secrets.token_hex(32)


def public_key_bytes(key: "ec.EllipticCurvePublicKey") -> bytes:
    from flwr.supercore.primitives.asymmetric import public_key_to_bytes

    return public_key_to_bytes(key)


def build_fab(files: Mapping[str, bytes]) -> bytes:
    from flwr.cli.build import build_fab_from_files

    return build_fab_from_files(dict(files))[0]


def store_login(home: Path, address: str, token: str) -> Path:
    """Flower's command sends a token only if it finds one stored as if by `flwr login`."""
    from flwr.cli import constant as cli
    from flwr.supercore.credential_store.file_credential_store import FileCredentialStore

    credentials = FileCredentialStore(home / "credentials.yaml")
    credentials.file_path.unlink(missing_ok=True)
    credentials.set(cli.AUTHN_TYPE_STORE_KEY % address, common.AuthnType.OIDC.encode())
    credentials.set(cli.ACCESS_TOKEN_STORE_KEY % address, token.encode())
    credentials.set(cli.REFRESH_TOKEN_STORE_KEY % address, b"unused")
    return credentials.file_path


class SuperLink:
    """As `flower-superlink --enable-supernode-auth --isolation process`, with state in memory."""

    def __init__(self, host: str, port: int, executor_secret: bytes) -> None:
        from flwr.supercore.corestate import in_memory_corestate
        from flwr.superlink.auth_plugin import NoOpControlAuthnPlugin
        from flwr.superlink.cli.flower_superlink import SuperLinkLifespan
        from flwr.superlink.config_loader import SuperLinkLifespanConfig
        from flwr.superlink.main import create_app

        # Either would open a port beside the gate.
        os.environ.pop(common.FLWR_INTERNAL_GRPC_CONTROL_API, None)
        os.environ.pop(common.FLWR_INTERNAL_GRPC_FLEET_API, None)
        # Flower has no setting for how long it waits for the rest of an upload.
        vars(in_memory_corestate)["OBJECT_PUSH_SESSION_TTL_SECONDS"] = SILENCE_SECONDS
        config = SuperLinkLifespanConfig(
            host=host,
            port=port,
            insecure=False,
            database=core.FLWR_IN_MEMORY_DB_NAME,
            enable_supernode_auth=True,
            isolation=common.ISOLATION_MODE_PROCESS,
            superexec_auth_secret=executor_secret,
            runtime_dependency_install=False,
            simulation=False,
            # The gate checks the token, and uvicorn holds the certificate.
            authn_plugin=NoOpControlAuthnPlugin(),
            certificates=None,
            ssl_ca_certfile=None,
            ssl_certfile=None,
            ssl_keyfile=None,
            fleet_api_type=common.TRANSPORT_TYPE_GRPC_RERE,
            fleet_api_address=None,
            control_address="",
            health_server_address=None,
            enable_event_log=False,
            event_log_plugin=None,
            fleet_event_log_plugin=None,
            artifact_provider=None,
        )
        self.app = create_app(config, SuperLinkLifespan)
        self._state = self.app.state.linkstate_factory.state()

    def register(self, name: str, public_key: bytes) -> int:
        """Returns the node's id."""
        owner = common.NOOP_FLWR_AID, common.NOOP_ACCOUNT_NAME
        return self._state.create_node(*owner, public_key, 0, name=name)

    def online_until(self, node: int) -> float:
        (info,) = self._state.get_node_info(node_ids=[node])
        return info.online_until

    def online_names(self) -> set[str]:
        return {node.name for node in self._state.get_node_info(statuses=[core.NodeStatus.ONLINE])}


class Control:
    """Starts and follows runs at a SuperLink. Failures are httpx's."""

    def __init__(self, address: str, authority: bytes, token: str) -> None:
        from flwr.proto import control_pb2
        from flwr.supercore.control import ControlHttpClient

        self._requests: Any = control_pb2
        bearer = _Bearer(token)
        self._client = ControlHttpClient.from_server_address(address, False, authority, [bearer])

    def close(self) -> None:
        self._client.close()

    def nodes(self) -> list[tuple[int, str, bool]]:
        """Each one's id, its name, and whether it is online."""
        nodes = self._client.ListNodes(self._requests.ListNodesRequest()).nodes_info
        return [(node.node_id, node.name, node.status == core.NodeStatus.ONLINE) for node in nodes]

    def start(self, fab: bytes, run_config: dict[str, Any]) -> int:
        from flwr.common.serde import user_config_to_proto
        from flwr.proto.fab_pb2 import Fab

        request = self._requests.StartRunRequest(
            fab=Fab(hash_str=hashlib.sha256(fab).hexdigest(), content=fab),
            override_config=user_config_to_proto(run_config),
        )
        return self._client.StartRun(request).run_id

    def stop(self, run_id: int) -> None:
        self._client.StopRun(self._requests.StopRunRequest(run_id=run_id))

    def output(self, run_id: int) -> Iterator[str]:
        """The run's lines, as they come, until it ends."""
        rest = ""
        for piece in self._client.StreamLogs(self._requests.StreamLogsRequest(run_id=run_id)):
            *lines, rest = (rest + piece.log_output).split("\n")
            yield from lines

    def ending(self, run_id: int) -> tuple[bool, str]:
        """Whether somebody stopped the run, and Flower's own words on how it ended."""
        runs = self._client.ListRuns(self._requests.ListRunsRequest(run_id=run_id))
        status = runs.run_dict[run_id].status
        return status.sub_status == common.SubStatus.STOPPED, status.details


class _Bearer:
    def __init__(self, token: str) -> None:
        self._token = token

    def intercept(self, context: Any, call_next: Any) -> httpx.Response:
        context.request.headers["Authorization"] = f"Bearer {self._token}"
        return call_next(context)


class TaskQueue:
    """The ServerApps that a SuperLink leaves to another program to start."""

    def __init__(self, address: str, authority: bytes, secret: bytes) -> None:
        from flwr.supercore.interceptors import SuperExecAuthHttpInterceptor
        from flwr.supercore.runtime import RuntimeHttpClient

        signer = SuperExecAuthHttpInterceptor(
            master_secret=secret, protected_methods=frozenset({"/flwr.proto.Runtime/AcquireTask"})
        )
        self._client = RuntimeHttpClient.from_server_address(address, False, authority, [signer])

    def close(self) -> None:
        self._client.close()

    def next_token(self) -> str | None:
        from flwr.proto.runtime_pb2 import AcquireTaskRequest

        request = AcquireTaskRequest(supported_task_types=[core.TaskType.SERVER_APP])
        try:
            return self._client.AcquireTask(request).token
        except httpx.HTTPError:  # It is still starting, or has just ended.
            return None


def run_server_app(address: str, authority: bytes, token: str) -> None:
    """What it prints goes to whoever submitted the run."""
    from flwr.supercore.logger import mirror_output_to_queue
    from flwr.superlink.runtime import run_serverapp

    vars(sys.modules[run_serverapp.__module__])["HttpGrid"] = _quick_grid()
    output: Queue[str | None] = Queue()
    mirror_output_to_queue(output)
    run_serverapp(address, output, token, False, authority)


def _quick_grid() -> type:
    """Flower's grid, with small messages whole, and no pauses: the SuperLink holds its requests."""
    from flwr.common.serde import error_to_proto, message_from_proto
    from flwr.proto.runtime_pb2 import PullAppMessagesRequest, PushAppMessagesRequest
    from flwr.supercore.inflatable.inflatable_utils import ObjectPullError
    from flwr.superlink.grid import HttpGrid

    # Those that have sent a whole reply. A site of an earlier release can only take pieces, and
    # must get to say that its release differs.
    take_whole: set[int] = set()

    class QuickGrid(HttpGrid):
        def send_and_receive(
            self, messages: Iterable[Message], *, timeout: float | None = None
        ) -> Iterable[Message]:
            waiting, announced = set(self.push_messages(messages)), list[tuple[Any, Any]]()
            started = time.monotonic()
            while waiting and (timeout is None or time.monotonic() < started + timeout):
                announced += self._announced(waiting)
                waiting -= {head.metadata.reply_to_message_id for head, _ in announced}
            # Pieces come last. During a slow upload another site could leave and come back unseen,
            # and would seem to be working on the message that it has lost.
            return [self._reply(head, tree) for head, tree in announced]

        def push_messages(self, messages: Iterable[Message]) -> Iterable[str]:
            messages = list(messages)
            is_taken = {message.metadata.dst_node_id for message in messages} <= take_whole
            if not (messages and is_taken and all(map(_is_small, messages))):
                return super().push_messages(messages)
            request = PushAppMessagesRequest(**_whole(messages))
            return self._runtime_client.PushMessages(request).message_ids

        def pull_messages(self, message_ids: Iterable[str]) -> Iterable[Message]:
            return [self._reply(head, tree) for head, tree in self._announced(message_ids)]

        def _announced(self, message_ids: Iterable[str]) -> Iterable[tuple[Any, Any]]:
            """Each new reply's head, and the list of its pieces."""
            request = PullAppMessagesRequest(message_ids=message_ids)
            pulled = self._runtime_client.PullMessages(request)
            return zip(pulled.messages_list, pulled.message_object_trees, strict=True)

        def _reply(self, head: Any, tree: Any) -> Message:
            if head.content.items:
                take_whole.add(head.metadata.src_node_id)
            client = self._runtime_client
            try:
                return _received(
                    head, tree, self.node, client.PullObject, client.ConfirmMessageReceived
                )
            except ObjectPullError:
                error = Error(common.ErrorCode.MESSAGE_UNAVAILABLE, "its reply broke off")
                return message_from_proto(
                    type(head)(metadata=head.metadata, error=error_to_proto(error))
                )

    return QuickGrid


def _is_small(message: Message) -> bool:
    """`protocol/wire.py` makes an array only of what is large."""
    return message.has_content() and not message.content.array_records


def _whole(messages: Iterable[Message]) -> dict[str, list[Any]]:
    """The fields of one request that holds the messages, content and all.

    Flower would announce each, send it as three pieces and confirm it, with a request for each.
    """
    from flwr.common.serde import message_to_proto
    from flwr.proto.message_pb2 import ObjectTree

    heads, trees = [], []
    for message in messages:
        assign_id(message)
        heads.append(message_to_proto(message))
        trees.append(ObjectTree(object_id=message.metadata.message_id))
    return {"messages_list": heads, "message_object_trees": trees}


def _received(
    head: Any, tree: Any, node: Any, pull: Callable[[Any], Any], confirm: Callable[[Any], Any]
) -> Message:
    """A message that came whole, or else from the pieces that `tree` lists."""
    from flwr.common.serde import message_from_proto
    from flwr.supercore.inflatable import inflatable_protobuf_utils as calls
    from flwr.supercore.inflatable.inflatable_utils import pull_and_inflate_object_from_tree

    if head.content.items:
        return message_from_proto(head)
    message = pull_and_inflate_object_from_tree(
        tree,
        calls.make_pull_object_fn_protobuf(pull, node, head.metadata.run_id),
        calls.make_confirm_message_received_fn_protobuf(confirm, node, head.metadata.run_id),
        return_type=Message,
        max_tries_per_object=None,  # The SuperLink gives up on an upload that has stalled.
        initial_backoff=_FIRST_PAUSE_SECONDS,
        backoff_cap=_LONGEST_PAUSE_SECONDS,
    )
    assign_id(message, tree.object_id)
    return message


class Node:
    """A site's end of Flower's Fleet API, in place of `flower-supernode`. Failures are httpx's.

    That program would open a local port, fetch the run's code, and pass each message on by HTTP.
    """

    def __init__(self, address: str, authority: bytes, key: "ec.EllipticCurvePrivateKey") -> None:
        from flwr.proto import fleet_pb2, node_pb2
        from flwr.supercore.heartbeat import HeartbeatSender
        from flwr.supercore.retry import RetryInvoker, exponential
        from flwr.supernode.fleet_http_client import FleetHttpClient
        from flwr.supernode.node_auth_http_interceptor import NodeAuthHttpInterceptor

        self._requests: Any = fleet_pb2
        self._node, self._public_key = node_pb2.Node(), public_key_bytes(key.public_key())
        signer = NodeAuthHttpInterceptor(key, key.public_key())
        self._client = FleetHttpClient.from_server_address(address, False, authority, [signer])
        self._heartbeats = HeartbeatSender(self._send_heartbeat)
        self._closing = threading.Event()
        self._with_retries = RetryInvoker(
            partial(exponential, max_delay=_MAX_RETRY_SECONDS),
            httpx.TransportError,
            max_tries=None,
            max_time=SILENCE_SECONDS,
            should_giveup=lambda _error: self._closing.is_set(),
        ).invoke

    def join(self) -> None:
        request = self._requests.ActivateNodeRequest(
            public_key=self._public_key, heartbeat_interval=common.HEARTBEAT_DEFAULT_INTERVAL
        )
        self._node.node_id = self._client.ActivateNode(request).node_id
        self._heartbeats.start()

    def leave(self) -> None:
        """The coordinator then stops waiting for this site's reply."""
        if self._heartbeats.is_running:
            self._heartbeats.stop()
            request = self._requests.DeactivateNodeRequest(node_id=self._node.node_id)
            with suppress(httpx.HTTPError):
                self._with_retries(self._client.DeactivateNode, request)

    def close(self) -> None:
        """Leaves, and tries nothing twice."""
        self._closing.set()
        self.leave()
        self._client.close()

    def answer_next(self, answer: Callable[[Message], Message]) -> bool:
        """Returns False if no message came while the SuperLink held the request."""
        from flwr.supercore.inflatable.inflatable_utils import ObjectPullError, ObjectPushError

        # Never repeated: the SuperLink hands a message out once, even if it is lost on its way.
        pulled = self._client.PullMessages(self._requests.PullMessagesRequest(node=self._node))
        pull = partial(self._with_retries, self._client.PullObject)
        confirm = partial(self._with_retries, self._client.ConfirmMessageReceived)
        for head, tree in zip(pulled.messages_list, pulled.message_object_trees, strict=True):
            try:
                self._send(answer(_received(head, tree, self._node, pull, confirm)))
            except (ObjectPullError, ObjectPushError):  # The coordinator has given the message up.
                pass
            except httpx.HTTPStatusError as error:
                if error.response.status_code != httpx.codes.FORBIDDEN:  # The run has ended.
                    raise
        return bool(pulled.messages_list)

    def _send(self, reply: Message) -> None:
        if _is_small(reply):
            request = self._requests.PushMessagesRequest(node=self._node, **_whole([reply]))
            self._with_retries(self._client.PushMessages, request)
        else:
            self._send_in_pieces(reply)

    def _send_in_pieces(self, reply: Message) -> None:
        from flwr.app.message import remove_content_from_message
        from flwr.common.serde import message_to_proto
        from flwr.supercore.inflatable import inflatable_object as objects
        from flwr.supercore.inflatable import inflatable_protobuf_utils as calls
        from flwr.supercore.inflatable.inflatable_utils import push_objects

        with objects.no_object_id_recompute():
            assign_id(reply, reply.object_id)
            announcement = self._requests.PushMessagesRequest(
                node=self._node,
                messages_list=[message_to_proto(remove_content_from_message(reply))],
                message_object_trees=[objects.get_object_tree(reply)],
            )
            upload = self._with_retries(self._client.PushMessages, announcement)
            request = partial(self._with_retries, self._client.PushObject)
            push = calls.make_push_object_fn_protobuf(
                request, self._node, reply.metadata.run_id, upload.session_id
            )
            pieces = objects.get_all_nested_objects(reply)
            push_objects(pieces, push, object_ids_to_push=set(upload.objects_to_push))

    def _send_heartbeat(self) -> bool:
        """A SuperLink that no longer knows the node also refuses its next request for messages."""
        from flwr.proto.heartbeat_pb2 import SendNodeHeartbeatRequest

        request = SendNodeHeartbeatRequest(
            node=self._node, heartbeat_interval=common.HEARTBEAT_DEFAULT_INTERVAL
        )
        try:
            return self._client.SendNodeHeartbeat(request).success
        except httpx.HTTPError:
            return False
