"""A real site's boundary: a record of all that crosses it, and no data in any error."""

import hashlib
import json
import os
import traceback
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from flwr.app import Context, Error, Message
from flwr.clientapp.typing import ClientAppCallable
from flwr.common.constant import ErrorCode

from fedgen.apps.redact import describe_without_values
from fedgen.errors import FedgenError
from fedgen.federation.wire import Payload
from fedgen.progress import log

FORMAT_VERSION = 1
SENT_LOG = "sent.jsonl"
ERROR_LOG = "errors.log"


def guard(message: Message, context: Context, call_next: ClientAppCallable) -> Message:
    if "data-path" in context.node_config:
        return _answer_at_real_site(message, context, call_next)
    try:
        return call_next(message, context)
    except Exception as error:
        reason = str(error) if isinstance(error, FedgenError) else traceback.format_exc()
        return _failure(message, reason)


def _answer_at_real_site(
    message: Message, context: Context, call_next: ClientAppCallable
) -> Message:
    node = context.node_config
    name, state = node["site-name"], Path(str(node["state-dir"]))
    request: dict[str, Any] = {}
    try:
        request = Payload.from_content(message.content).fields
        wanted = request["settings"]["data"]["name"]
        if (served := node.get("data-kind", wanted)) != wanted:
            reply = _failure(message, f"Site {name} serves data={served}, not data={wanted}.")
        else:
            reply = call_next(message, context)
    except Exception as error:
        _keep_details(state, error)
        reply = _failure(
            message,
            f"Site {name} failed with {describe_without_values(error)} "
            f"The details stay at the site, in state/{ERROR_LOG}.",
        )
    try:
        _record(state, message, request, reply)
    except Exception as error:
        _keep_details(state, error)
        return _failure(message, f"Site {name} cannot write {SENT_LOG}, so it sent nothing.")
    return reply


def _failure(message: Message, reason: str) -> Message:
    return Message(Error(ErrorCode.CLIENT_APP_RAISED_EXCEPTION, reason), reply_to=message)


def _keep_details(state: Path, error: Exception) -> None:
    details = "".join(traceback.format_exception(error))
    log.warning("Could not answer: %s", error if isinstance(error, FedgenError) else details)
    try:
        _append(state / ERROR_LOG, f"{_now()}\n{details}")
    except OSError as failure:
        log.warning("Cannot write %s: %s", ERROR_LOG, failure)


def _record(state: Path, message: Message, request: dict[str, Any], reply: Message) -> None:
    """Fields in full. Tensors by shape, with one digest of them all."""
    kind = message.metadata.message_type
    occasion: dict[str, Any] = {
        key: request[key] for key in ("run", "stage", "round") if key in request
    }
    entry: dict[str, Any] = {"format_version": FORMAT_VERSION, "time": _now(), "message": kind}
    entry |= occasion
    if reply.has_error():
        entry["error"] = reply.error.reason
    else:
        payload = Payload.from_content(reply.content)
        arrays = reply.content.array_records["tensors"].values()
        summary: dict[str, Any] = {
            "bytes": sum(record.count_bytes() for record in reply.content.values()),
            "fields": payload.fields,
            "tensors": {name: list(tensor.shape) for name, tensor in payload.tensors.items()},
            "tensors_sha256": hashlib.sha256(b"".join(a.data for a in arrays)).hexdigest(),
        }
        entry |= summary
    _append(state / SENT_LOG, json.dumps(entry, ensure_ascii=False))
    what = f"{occasion['stage']} round {occasion['round']}" if "round" in occasion else kind
    log.info("Sent %s: %s", what, entry.get("error") or f"{entry['bytes']:,} bytes")


def _append(path: Path, text: str) -> None:
    with path.open("a", encoding="utf-8", errors="backslashreplace") as file:
        file.write(text + "\n")
        file.flush()
        os.fsync(file.fileno())


def _now() -> str:
    return datetime.now(UTC).isoformat(timespec="seconds")
