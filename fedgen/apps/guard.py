"""What crosses a site's boundary when something goes wrong."""

import traceback

from flwr.app import Context, Error, Message
from flwr.clientapp.typing import ClientAppCallable
from flwr.common.constant import ErrorCode

from fedgen.errors import FedgenError
from fedgen.progress import log


def guard(message: Message, context: Context, call_next: ClientAppCallable) -> Message:
    """An exception's text may quote data, so a real site keeps it and sends only its type."""
    try:
        return call_next(message, context)
    except Exception as error:
        if "data-path" in context.node_config:
            log.exception("Failed to answer %s", message.metadata.message_type)
            reason = f"{type(error).__name__}; the details are in the site's own log"
        else:
            reason = str(error) if isinstance(error, FedgenError) else traceback.format_exc()
        return Message(Error(ErrorCode.CLIENT_APP_RAISED_EXCEPTION, reason), reply_to=message)
