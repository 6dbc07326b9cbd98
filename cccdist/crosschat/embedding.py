"""From expression to a graph of similar cells."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.linalg import eigh
from scipy.sparse import csr_array

from cccdist.arrays import Array, even_slices
from cccdist.crosschat.nearby import nearest_cells
from cccdist.engine.executor import Executor
from cccdist.jit import kernel

VARIABLE_GENES = 2_000
COMPONENTS = 50
LEAST_EXPRESSING = 3
_MOST_DEVIATIONS = 10
_DENSE_ROWS = 2_048
_FAR_DRAWS = 12, 100


@dataclass(frozen=True, eq=False)
class Projection:
    """Principal components of standardised genes."""

    ceilings: Array
    loadings: Array
    """float32[genes, components], for values that are not standardised."""
    centre: Array

    @classmethod
    def fit(cls, logs: Any) -> "Projection":
        """Of a CSR array whose columns all vary."""
        (n_cells, n_genes), logs = logs.shape, logs.copy()
        mean, variance = _moments(_sums(logs, logs.data), n_cells)
        scale = np.sqrt(variance)
        ceilings = (mean + _MOST_DEVIATIONS * scale).astype(np.float32)
        logs.data = np.minimum(logs.data, ceilings[logs.indices])
        mean = _sums(logs, logs.data)[0] / n_cells
        products = np.zeros((n_genes, n_genes), np.float32)
        for rows in even_slices(n_cells, _DENSE_ROWS):
            block = (logs[rows].toarray() - mean.astype(np.float32)) / scale.astype(np.float32)
            products += block.T @ block
        first = n_genes - min(COMPONENTS, n_genes, n_cells - 1)
        loadings = eigh(products, subset_by_index=(first, n_genes - 1))[1][:, ::-1] / scale[:, None]
        return cls(ceilings, loadings.astype(np.float32, order="C"), (mean @ loadings).astype(np.float32))

    def apply(self, logs: Any) -> Array:
        """float32[cells, components]."""
        capped = np.minimum(logs.data, self.ceilings[logs.indices])
        return csr_array((capped, logs.indices, logs.indptr), shape=logs.shape) @ self.loadings - self.centre


def variable_genes(batches: Iterable[Any]) -> Array:
    """By variance over mean of the normalised counts, which sampling alone makes the same for every gene."""
    parts = [(_sums(logs, np.expm1(logs.data)), logs.shape[0]) for logs in batches]
    sums, n_cells = (np.sum(each, axis=0) for each in zip(*parts, strict=True))
    mean, variance = _moments(sums, n_cells)
    usable = np.flatnonzero((sums[2] >= LEAST_EXPRESSING) & (variance > 1e-6 * mean**2))
    return np.sort(usable[np.argsort(-variance[usable] / mean[usable], kind="stable")[:VARIABLE_GENES]])


def _sums(matrix: Any, values: Array) -> Array:
    """Of each column: its values, their squares, and 1 for each."""
    sums = np.zeros((matrix.shape[1], 3))
    _add_powers(matrix.indices, values, sums)
    return sums.T


@kernel
def _add_powers(columns: Array, values: Array, sums: Array) -> None:
    for at in range(len(values)):
        column, value = np.uint64(columns[at]), np.float64(values[at])
        sums[column, 0] += value
        sums[column, 1] += value * value
        sums[column, 2] += 1


def _moments(sums: Array, n_cells: int) -> tuple[Array, Array]:
    mean, square = sums[:2] / n_cells
    return mean, np.maximum(square - mean**2, 0)


def directions(components: Array) -> Array:
    """Rows of length 1, between which half the squared distance is the cosine distance.

    The last of a full set of components is taken for noise, and every component loses that much of its variance.
    Otherwise the many components of noise choose the neighbours, above all among rare ligands.
    """
    variances = np.maximum(components.var(axis=0, dtype=float), 1e-30)
    noise = variances.min() if len(variances) == COMPONENTS else 0
    shrunk = components * np.sqrt(1 - noise / variances).astype(np.float32)
    return shrunk / np.maximum(np.linalg.norm(shrunk, axis=1, keepdims=True), 1e-30)


def neighbour_graph(features: Array, k: int, far_weight: float, seed: int, executor: Executor) -> Any:
    """A symmetric CSR array of weights.

    Well-parted types share no neighbours, or a few by accident, so neighbours alone cannot tell which types are akin.
    Weak links to farther cells can.
    """
    (indices, distances), n = nearest_cells(features, k, seed, executor), len(features)
    graph = csr_array((edge_weights(distances).ravel(), indices.ravel(), np.arange(n + 1) * k), shape=(n, n))
    rng = np.random.default_rng([seed, 3])
    for n_drawn in _FAR_DRAWS if far_weight else ():
        far = np.full(n, far_weight), _far_links(features, n_drawn, rng), np.arange(n + 1)
        graph = graph.maximum(csr_array(far, shape=(n, n)))
    return graph.maximum(graph.T).tocsr()


def edge_weights(distances: Array) -> Array:
    """exp(-(d - nearest d) / sigma), with the sigma at which a row sums to log2 k.

    >>> round(float(edge_weights(np.arange(8.0)[None]).sum()), 4)
    3.0
    """
    gaps = distances - distances[:, :1]
    gaps /= np.maximum(gaps[:, -1:], 1e-300)
    rates, target = np.zeros(len(gaps)), np.log2(gaps.shape[1])
    for _ in range(20):  # Newton's method, which rises to the root of a falling, convex function.
        weights = np.exp(-gaps * rates[:, None])
        slopes = np.maximum(np.einsum("ij,ij->i", weights, gaps), 1e-300)
        rates = np.minimum(rates + (weights.sum(axis=1) - target) / slopes, 1e6)
    return np.maximum(weights, 1e-12)  # Ties can leave no root.


def _far_links(features: Array, n_drawn: int, rng: np.random.Generator) -> Array:
    """For each cell, the nearest of some others drawn at random."""
    n = len(features)
    ends = np.empty(n, np.int32)
    for rows in even_slices(n, _DENSE_ROWS):
        own = np.arange(rows.start, rows.stop)
        drawn = (own[:, None] + rng.integers(1, n, (len(own), n_drawn))) % n
        ends[rows] = drawn[own - rows.start, _squared_distances(features, own, drawn).argmin(axis=1)]
    return ends


@kernel
def _squared_distances(features: Array, rows: Array, others: Array) -> Array:
    """From each of `rows` to its line of `others`. They are summed side by side, so that their reads overlap."""
    squares = np.zeros(others.shape, np.float32)
    for line, row in enumerate(rows):
        for column in range(features.shape[1]):
            own = features[row, column]
            for at in range(others.shape[1]):
                squares[line, at] += (features[np.uint64(others[line, at]), column] - own) ** 2
    return squares
