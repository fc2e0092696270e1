"""Errors whose message, a cause and its remedy, is all that an operator needs to see."""


class CannotRunError(Exception):
    """The work could not be done: a missing setting, server, schema or data root. Exit status 1."""


class UsageError(ValueError):
    """The request makes no sense, whatever state the databases are in. Exit status 2."""


class BadFileError(Exception):
    """One input file is unusable. It is recorded with this cause, and its neighbours load."""
