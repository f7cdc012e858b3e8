"""Names for the arrays that kernels and steps exchange. This module does not import numba."""

from typing import TypeVar

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Integers = NDArray[np.int64]
Flags = NDArray[np.bool_]
Scalar = TypeVar("Scalar", bound=np.generic)


def frozen(array: NDArray[Scalar]) -> NDArray[Scalar]:
    """A read-only view, since numba compiles again for each other kind of array."""
    view = array.view()
    view.flags.writeable = False
    return view
