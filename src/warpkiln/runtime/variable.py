"""A module's `__constant__` and `__device__` variables."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from ..arrays.array import Array, host_values
from ..arrays.description import Description
from ..driver.device import DeviceLike, as_device
from ..dtypes import Code
from ..errors import ArgumentError

if TYPE_CHECKING:
    from numpy.typing import NDArray

    from .module import Module


class Variable:
    """A device variable, from `Module.variable`. Each device has its own copy. Its type comes from the compiler."""

    def __init__(self, module: Module, name: str) -> None:
        self.module, self.name = module, name

    def numpy(self, *, device: DeviceLike = None) -> NDArray[Any]:
        """Waits for the device, and returns the variable's scalars as a flat array. A struct is one `void` item."""
        with self.module.program.lock:
            return self._array(device).numpy()

    def write(self, values: Any, *, device: DeviceLike = None) -> None:
        """Waits for the device, and sets the whole variable, from numbers or from structs of the same size."""
        import numpy as np

        with self.module.program.lock:
            array = self._array(device)
            scalar = array.__warpkiln_array__().dtype
            if scalar.code != Code.OPAQUE:
                host = host_values(values, array.dtype)
            elif (host := np.ascontiguousarray(values)).dtype.type is np.void and host.itemsize == array.dtype.itemsize:
                host = host.reshape(-1).view(array.dtype)
            else:
                raise ArgumentError(f"{self.name} takes structs of {array.dtype.itemsize} bytes, got {host.dtype}")
            if host.size != array.size:
                raise ArgumentError(f"{self.name} holds {array.size} of {scalar.name}, got {host.size}")
            array.write(host.reshape(-1))

    def __repr__(self) -> str:
        return f"<Variable {self.name}>"

    def _array(self, device: DeviceLike) -> Array:
        chosen = as_device(device)
        symbol, address = self.module.program.variable(self.name, chosen)
        (it,) = symbol.parameters
        if it.dtype is None:
            raise ArgumentError(f"{self.name} is declared but not defined")
        place = address, chosen.backend.memory, chosen.ordinal
        # The compiler folds the value of a const variable into the code, so writing it would change nothing.
        return Array(Description(*place, it.dtype, (it.lanes,), None, it.const, None), chosen, it.dtype)
