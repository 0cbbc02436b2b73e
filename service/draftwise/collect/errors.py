"""The collector's exceptions. Each has a one-line message."""

OUT_OF_MEMORY_REASON = "does not fit in the free memory"


class CollectError(Exception):
    """A fatal error. The base class means that the options or samples are invalid."""

    exit_code = 2


class CollectorUnavailableError(CollectError):
    """PyTorch, the GPU or the service failed, though the options may be valid."""

    exit_code = 3


class UnsupportedKernelError(Exception):
    """The device cannot allocate or run one kernel, which is then skipped."""


def get_first_line(error: BaseException) -> str:
    """Return the first line of `error`'s message, or its type name if the message is empty."""
    return next(iter(str(error).strip().splitlines()), type(error).__name__)
