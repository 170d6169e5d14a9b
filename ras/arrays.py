"""The array type of all NumPy code. Shapes are stated in docstrings, as [patient, time, column]."""

from typing import Any

from numpy.typing import NDArray

Array = NDArray[Any]
