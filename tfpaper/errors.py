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


class ShortOfMemoryError(TfpaperError):
    """A run did not fit in the memory of its device."""


OUT_OF_MEMORY = "it ran out of memory. Choose smaller sizes, or on a GPU use device cpu."
_SIGNS = ("can't allocate memory", "out of memory", "_ALLOC_FAILED", "Invalid buffer size")


def out_of_memory(name: str, message: str) -> bool:
    """Whether an exception of this name is NumPy's or torch's way to say that memory is short."""
    return name.endswith("MemoryError") or any(sign in message for sign in _SIGNS)
