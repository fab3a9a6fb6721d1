"""The exception family. Each message says what was given, what was expected and what to do."""


class Error(Exception):
    """The base of every exception that warpkiln raises."""


class TargetError(Error):
    """A target or capability is unknown, or the compiler cannot build for it."""


class CompileError(Error):
    """A source did not compile, or a binary was needed and compiling is forbidden."""


class ArgumentError(Error, TypeError):
    """An argument does not fit. Nothing has run."""


class LaunchError(Error):
    """A launch is past a limit of the kernel or the device, or the driver refused it."""


class DriverError(Error):
    """The CUDA driver or a CUDA library reported a failure.

    `status` is the failure's name, such as "CUDA_ERROR_OUT_OF_MEMORY", or None where no call returned one.
    """

    def __init__(self, message: str, status: str | None = None) -> None:
        super().__init__(message)
        self.status = status


class AuditError(Error):
    """A kernel is over a budget, or could not be audited."""


class SimulationError(Error):
    """A kernel that is run on the CPU has a fault, or cannot run there. An attribute that does not apply is None."""

    kind: str | None = None
    kernel: str | None = None
    block: tuple[int, int, int] | None = None
    thread: tuple[int, int, int] | None = None
    file: str | None = None
    line: int | None = None


class BundleError(Error):
    """A bundle is damaged, too new, or holds nothing that the device can run."""


class BinaryError(AuditError):
    """A compiled file is truncated, damaged or of an unknown kind."""


class BudgetError(CompileError, AuditError):
    """A build uses more local memory than its `Module` allows: a failed build and a failed audit at once."""
