"""The permutation test and the ranks by brute force, on dense arrays. It shares no code with the package."""

import itertools

import numpy as np
import pandas as pd

PERCENTILES = {"median": 50, "q75": 75, "q90": 90}


def summarise(values, name):
    """[..., cells, genes] to [..., genes]."""
    if name == "mean":
        return values.mean(axis=-2)
    percent = PERCENTILES.get(name) or int(name[1:])
    return np.sort(values, axis=-2)[..., percent * (values.shape[-2] - 1) // 100, :]


def shuffled_summaries(logs, labels, summaries, n_permutations, seed=0):
    """{(type, summary): [1 + n_permutations, genes]}, with the observed labels first."""
    rng = np.random.default_rng(seed)
    orders = rng.permuted(np.tile(np.arange(len(labels), dtype=np.int16), (n_permutations + 1, 1)), axis=1)
    orders[0] = np.arange(len(labels))
    return {
        (cell_type, name): np.concatenate(
            [summarise(logs[part[:, labels == cell_type]], name) for part in np.array_split(orders, 40)]
        )
        for cell_type in np.unique(labels)
        for name in summaries
    }


def share_reaching_first(scores):
    return np.mean(scores[1:] >= scores[0] - 1e-9) if scores[0] > 0 else 1.0


def permutation_table(logs, labels, genes, pairs, n_permutations, summaries=("mean", *PERCENTILES)):
    labels = np.asarray(labels)
    drawn = shuffled_summaries(logs, labels, summaries, n_permutations)
    rows = []
    for source, target, (ligand, receptor) in itertools.product(np.unique(labels), np.unique(labels), pairs):
        sides = [
            (cell_type, [genes.index(gene) for gene in side.split("_")])
            for cell_type, side in ((source, ligand), (target, receptor))
        ]
        if any((logs[labels == cell_type][:, columns] > 0).mean(axis=0).min() <= 0.1 for cell_type, columns in sides):
            continue
        row = {"source": source, "target": target, "interaction_id": f"{ligand}:{receptor}"}
        for name, (rule, reduce) in itertools.product(summaries, {"min": np.min, "avg": np.mean}.items()):
            a, b = (reduce(drawn[cell_type, name][:, columns], axis=1) for cell_type, columns in sides)
            for pairing, scores in {"arithmetic": (a + b) / 2 * (a * b > 0), "geometric": np.sqrt(a * b)}.items():
                row[f"score_{name}_{rule}_{pairing}"] = scores[0]
                row[f"p_{name}_{rule}_{pairing}"] = share_reaching_first(scores)
                if (name, rule, pairing) == ("mean", "min", "arithmetic"):
                    row["z_score"] = ((a + b)[0] - (a + b)[1:].mean()) / (a + b)[1:].std()
        rows.append(row)
    return pd.DataFrame(rows)


def rank_weights(values):
    """[value, rank]: the published definition, with each tie spread evenly."""
    # With 48 times the positions, the edges of whole numbers are exact.
    ordered, positions = np.sort(values).astype(np.int64), np.arange(49) * (len(values) - 1)
    below, above = ordered[positions // 48], ordered[-(-positions // 48)]
    edges = 48 * below + (above - below) * (positions % 48)
    np.testing.assert_allclose(edges / 48, np.quantile(values, np.linspace(0, 1, 49)))
    weights = np.zeros((len(values), 50))
    for row, value in zip(weights, values.astype(np.int64) * 48, strict=True):
        high, low = np.sum(edges <= value), np.sum(edges < value)
        row[min(low + 1, high) : high + 1] = 1 / max(high - low, 1)
    return weights
