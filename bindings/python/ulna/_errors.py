"""One exception for each `ulna::ErrorKind`."""


class Error(Exception):
    """The base of every exception that Ulna raises."""


class InvalidArgumentError(Error, ValueError):
    """The caller passed a wrong name, shape, type, option or index."""


class FileError(Error, OSError):
    """A file can't be opened, read or written."""


class InvalidModelError(Error):
    """The model is damaged, or breaks the rules of its format."""


class UnsupportedError(Error):
    """The model is valid, but uses something that Ulna doesn't implement."""


class BackendError(Error):
    """A back end, its device or a custom operator failed."""


class OutOfMemoryError(Error, MemoryError):
    """The work needs more memory than there is, or than `memory_limit` allows."""


class CancelledError(Error):
    """`Session.cancel` or `Generator.cancel` ended the work."""


class InternalError(Error):
    """A fault in Ulna itself."""


# Tracebacks and pickles then name each as users do.
for _kind in (Error, *Error.__subclasses__()):
    _kind.__module__ = "ulna"
