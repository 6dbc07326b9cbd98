"""FastCCC's panel folders. They are pickles, so nothing in them is trusted."""

import pickle  # noqa: TID251
import tomllib
import warnings
from pathlib import Path
from typing import Any, NamedTuple

import pandas as pd

from cccdist.errors import InputError

FILES = (
    "config.toml",
    "basic_info_dict.pkl",
    "interactions.pkl",
    "ref_hk.txt",
    "ref_mean_counts.pkl",
    "ref_percents.pkl",
)

_ALLOWED = {
    ("builtins", "slice"),
    ("numpy", "dtype"),
    ("numpy", "ndarray"),
    ("numpy._core.multiarray", "_reconstruct"),
    ("numpy._core.multiarray", "scalar"),
    ("pandas", "Categorical"),
    ("pandas", "CategoricalDtype"),
    ("pandas", "CategoricalIndex"),
    ("pandas", "DataFrame"),
    ("pandas", "Index"),
    ("pandas._libs.arrays", "__pyx_unpickle_NDArrayBacked"),
    ("pandas._libs.internals", "_unpickle_block"),
    ("pandas.core.arrays.categorical", "Categorical"),
    ("pandas.core.dtypes.dtypes", "CategoricalDtype"),
    ("pandas.core.frame", "DataFrame"),
    ("pandas.core.indexes.base", "Index"),
    ("pandas.core.indexes.base", "_new_Index"),
    ("pandas.core.indexes.category", "CategoricalIndex"),
    ("pandas.core.internals.managers", "BlockManager"),
}


class FastcccPanel(NamedTuple):
    """Genes are CellPhoneDB's multidata ids."""

    config: dict[str, Any]
    pooled: dict[int, dict[str, Any]]
    interactions: pd.DataFrame
    housekeeping: pd.Series
    means: pd.DataFrame
    fractions: pd.DataFrame


class _Unpickler(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> Any:
        current = module.replace("numpy.core.", "numpy._core.")
        if (current, name) not in _ALLOWED:
            raise pickle.UnpicklingError(f"it asks for {module}.{name}, which no panel needs; that is not allowed")
        return super().find_class(current, name)


def is_fastccc_folder(path: Path) -> bool:
    return (path / "config.toml").is_file()


def read_fastccc_panel(folder: Path) -> FastcccPanel:
    if missing := [name for name in FILES if not (folder / name).is_file()]:
        raise InputError(f"{folder} is not one of FastCCC's published panels: it lacks {', '.join(missing)}.")
    return FastcccPanel(*(_read(folder / name) for name in FILES))


def _read(path: Path) -> Any:
    try:
        with path.open("rb") as file, warnings.catch_warnings():
            warnings.simplefilter("ignore")  # Of pandas, about its own older internals.
            if path.suffix == ".toml":
                return tomllib.load(file)
            if path.suffix == ".txt":
                return pd.read_csv(file, sep="\t", index_col=0, keep_default_na=False)["ref_hk"].astype(float)
            return _Unpickler(file).load()
    except Exception as error:  # A broken pickle can raise anything.
        raise InputError(f"cannot read {path}: {error}.") from error
