"""Exceptions for invalid input. Each message is one line that names the file or value, and the cause."""

from collections.abc import Iterator
from contextlib import contextmanager


class PartsightError(Exception):
    """Base class of the errors that the user can correct."""


class ImageError(PartsightError):
    """An image cannot be read."""


class ImageTooLargeError(ImageError):
    """An image has more pixels than the limit, or than fit in memory."""


class FormatError(PartsightError):
    """An input file, such as a label file or a kit list, cannot be parsed."""


class OutputError(PartsightError):
    """An output file cannot be written, or must not be replaced."""


class CatalogError(PartsightError):
    """A catalog cannot be opened, or an edit is invalid."""


class ConflictError(CatalogError):
    """An edit is based on a state that another edit has changed, or on another catalog."""


class NameConflictError(CatalogError):
    """A new name differs only in case or spaces from the part `existing_name`, or from one of its aliases."""

    def __init__(self, message: str, existing_name: str) -> None:
        super().__init__(message)
        self.existing_name = existing_name


class NetworkError(PartsightError):
    """An ONNX file is damaged, or needs a newer ONNX Runtime."""


class HardwareError(PartsightError):
    """A network cannot be built for the FPGA, or the toolchain fails."""


class WorkspaceError(PartsightError):
    """Calibration fails, or a workspace does not match an image."""


class MarkersError(WorkspaceError):
    """The calibration markers in an image are missing or ambiguous."""

    def __init__(self, message: str, detected_count: int) -> None:
        super().__init__(message)
        self.detected_count = detected_count


class ConnectionFailedError(PartsightError):
    """A camera, a stream or a broker is unreachable."""


class RobotError(PartsightError):
    """A sorting run must stop: the robot rejects a command or times out, or the scene is unsafe to pick from."""


class TeachingError(PartsightError):
    """Enrollment failed and left the catalog unchanged. The message has one line for each invalid image."""

    def __init__(self, *problems: str) -> None:
        super().__init__("\n".join([*problems, "nothing was taught"]))


@contextmanager
def prefix_errors(source: object) -> Iterator[None]:
    """Prefixes workspace and hardware errors with `source`, for code that gets a file's content without its name."""
    try:
        yield
    except (WorkspaceError, HardwareError) as error:
        error.args = (f"{source or 'the image'}: {error}",)
        raise


@contextmanager
def require_extra(extra: str, feature: str) -> Iterator[None]:
    """Turns a failed import into an error that says `feature` needs the package extra `extra`."""
    try:
        yield
    except ModuleNotFoundError as error:
        raise PartsightError(
            f'{feature} needs {error.name}; install partsight again with the extra "{extra}", such as in a clone: '
            f'pip install ".[{extra}]"'
        ) from error


def format_error(error: BaseException) -> str:
    """Returns the message of `error` on one line, without the file name that an `OSError` includes."""
    return " ".join(str(getattr(error, "strerror", None) or error).split())
