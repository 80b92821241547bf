"""One exception for each `ulna::ErrorKind`."""


class Error(Exception):
    """The base of every exception that Ulna raises."""

    __module__ = "ulna"


class InvalidArgumentError(Error, ValueError):
    """The caller passed a wrong name, shape, type, option or index."""

    __module__ = "ulna"


class FileError(Error, OSError):
    """A file can't be opened, read or written."""

    __module__ = "ulna"


class InvalidModelError(Error):
    """The model is damaged, or breaks the rules of its format."""

    __module__ = "ulna"


class UnsupportedError(Error):
    """The model is valid, but uses something that Ulna doesn't implement."""

    __module__ = "ulna"


class BackendError(Error):
    """A back end, its device or a custom operator failed."""

    __module__ = "ulna"


class OutOfMemoryError(Error, MemoryError):
    """The work needs more memory than there is, or than `memory_limit` allows."""

    __module__ = "ulna"


class CancelledError(Error):
    """`Session.cancel` ended the run."""

    __module__ = "ulna"


class InternalError(Error):
    """A fault in Ulna itself."""

    __module__ = "ulna"
