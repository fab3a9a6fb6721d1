"""The exception family. Each message says what was given, what was expected and what to do."""


class Error(Exception):
    """The base of every exception that warpkiln raises."""


class TargetError(Error):
    """A target or capability is unknown, or the compiler cannot build for it."""


class CompileError(Error):
    """A source did not compile, or a binary was needed and compiling is forbidden."""


class ArgumentError(Error, TypeError):
    """An argument has the wrong type, shape, device or value. Nothing has run."""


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
    """The emulator or the simulator found a fault, or cannot run a kernel.

    An attribute that does not apply to the fault is None.
    """

    kind: str | None = None
    """The kind of fault, such as "bounds" or "race"."""
    kernel: str | None = None
    """The kernel's name."""
    block: tuple[int, int, int] | None = None
    """The `blockIdx` of the faulting thread."""
    thread: tuple[int, int, int] | None = None
    """The `threadIdx` of the faulting thread."""
    file: str | None = None
    """The source file of the fault."""
    line: int | None = None
    """The source line of the fault."""


class BundleError(Error):
    """A bundle is damaged, too new, or holds nothing that the device can run."""


class BinaryError(AuditError):
    """A compiled file is truncated, damaged or of an unknown kind."""


class BudgetError(CompileError, AuditError):
    """A build uses more local memory than its `Module` allows: a failed build and a failed audit at once."""
