"""The one exception that users are meant to see."""


class FedgenError(Exception):
    """A mistake or a failure whose message names the cause and, where there is one, the cure."""
