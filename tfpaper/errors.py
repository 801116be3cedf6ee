"""Errors whose message is meant for the user. The command line prints them with no traceback."""


class TfpaperError(Exception):
    """Something that the user can put right. The message names the cause."""


class ParameterError(TfpaperError, ValueError):
    """A parameter is unknown, of the wrong type or out of range."""


class DataError(TfpaperError):
    """A data set is damaged or too small."""


class MissingDataError(DataError):
    """A data set is not on this machine."""


class DamagedError(TfpaperError):
    """A stored record or checkpoint cannot be trusted."""
