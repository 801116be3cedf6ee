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


OUT_OF_MEMORY = "it ran out of memory. Choose smaller sizes, or fewer --jobs."


def out_of_memory(name: str, message: str) -> bool:
    """Whether an exception of this name is NumPy's or torch's way to say that memory is short."""
    return name.endswith("MemoryError") or "can't allocate memory" in message
