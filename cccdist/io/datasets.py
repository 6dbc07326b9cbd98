"""xarray datasets, built quickly."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from cccdist.arrays import Array


def dataset(
    variables: Mapping[str, tuple[Any, Array]], coordinates: Mapping[str, Any], attributes: Mapping[str, Any]
) -> xr.Dataset:
    """From (dimensions, array) pairs. Text coordinates stay Python strings, under every release of pandas."""
    indexes = {
        name: pd.Index(values, None if isinstance(values, np.ndarray) and values.dtype.kind == "i" else object)
        for name, values in coordinates.items()
    }
    # Without `fastpath`, xarray imports dask.array to see whether these are Dask arrays: 0.3 s.
    wrapped = {name: xr.Variable(*variable, fastpath=True) for name, variable in variables.items()}
    return xr.Dataset(wrapped, indexes, attributes)
