"""Failures that the user can act on. Each message names the cause and the remedy."""


class CoclusterError(Exception):
    """The base of the errors below. The command line prints the message and exits with `exit_code`."""

    exit_code = 1


class InputError(CoclusterError, ValueError):
    """The input or a setting is wrong, so trying again will not help."""

    exit_code = 2


class GateError(CoclusterError):
    """The result failed a quality gate that the user set."""

    exit_code = 3


class RetryableError(CoclusterError):
    """A passing fault, such as another ingest at work. The same command can be tried again."""

    exit_code = 75  # EX_TEMPFAIL
