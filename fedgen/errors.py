"""The exception that users are meant to see."""


class FedgenError(Exception):
    """A mistake or a failure whose message names the cause and, where there is one, the cure."""


class DiskFull(FedgenError, OSError):
    """Also an `OSError`, which is what a program that writes files expects."""


class Refusal(FedgenError):
    """Why a site will not answer. The text quotes no data, so the coordinator gets all of it."""
