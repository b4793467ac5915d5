"""Reading and making the Flower messages that a test's mod sees."""

from flwr.app import Message

from fedgen.protocol import wire
from fedgen.protocol.messages import read_reply, read_request, reply_payload, request_payload


def query_of(message):
    return read_request(wire.from_content(message.content))[0]


def envelope_of(message):
    return read_request(wire.from_content(message.content))[1]


def reply_to(message, reply):
    return read_reply(wire.from_content(reply.content), query_of(message).reply_type())


def round_of(message):
    return getattr(query_of(message), "round", None)


def with_reply(message, reply):
    return Message(wire.to_content(reply_payload(reply, 0.0)), reply_to=message)


def with_query(message, query):
    """Another query in the same envelope, to the same node."""
    payload = request_payload(query, envelope_of(message).to_payload().fields)
    return Message(wire.to_content(payload), message.metadata.dst_node_id, "query")
