"""FastCCC's tables, under the task id "cccdist"."""

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from cccdist.exporting.grid import P_LEVEL, Grid, header_names
from cccdist.exporting.sheets import Long, Sheet, Wide
from cccdist.io.loading import Result
from cccdist.io.scverse import without_zero_p

_TRENDS = {"up": "Up", "down": "Down", "both": "Both Sig", "neither": "Both NS"}


def of_run(result: Result, grid: Grid) -> dict[str, Sheet]:
    def significant() -> Iterator[pa.Table]:
        columns = ["source", "target", "interaction_id", "ligand_complex", "receptor_complex", "p_value"]
        for batch in result.select(filters=[("p_value", "<", P_LEVEL)]).batches("interactions", columns):
            sides = {"sender_celltype": batch["source"], "receiver_celltype": batch["target"]}
            types = {name: _translated(column, grid.names) for name, column in sides.items()}
            yield pa.table(types | _interaction(batch) | {"p-value": without_zero_p(batch)["p_value"]})

    pairs, ids = pd.DataFrame({"": grid.headers}), list(grid.interactions["interaction_id"])
    return {
        "cccdist_significant_results.tsv": Long(significant),
        "cccdist_Cauchy_pvals.tsv": Wide(pairs, ids, grid.matrix("p_value", 1, by_pair=True)),
        "cccdist_average_interactions_strength.tsv": Wide(pairs, ids, grid.matrix("score", np.nan, by_pair=True)),
    }


def of_query(result: Result) -> dict[str, Sheet]:
    names, least = header_names(result.manifest["cell_types"]), result.manifest["options"]["min_fraction"]
    return {
        "query_infer_results.tsv": Long(
            lambda: (_query_rows(each, names, least) for each in result.batches("interactions"))
        )
    }


def _query_rows(rows: pa.Table, names: Mapping[str, str], min_fraction: float) -> pa.Table:
    def interval(stem: str) -> pa.ChunkedArray:
        ends = (pc.max_element_wise(rows[f"{stem}_{end}"], 0.0, skip_nulls=False) for end in ("low", "high"))
        return pc.binary_join_element_wise(*(pc.round(end, 6).cast(pa.string()) for end in ends), "-")

    def if_in_reference(column: Any) -> pa.ChunkedArray:
        return pc.if_else(rows["in_reference"], column, None)

    theirs = [rows[f"{side}_reference_fraction"] for side in ("ligand", "receptor")]
    types = (_translated(rows[side], names) for side in ("source", "target"))
    return pa.table(
        {
            "sender|receiver": pc.binary_join_element_wise(*types, "|"),
            "in_reference": rows["in_reference"],
            **_interaction(rows),
            "comm_score": rows["score"],
            "null_comm_score": pa.nulls(rows.num_rows, pa.float64()),
            "sig_threshold_CI": interval("threshold"),
            "above_expr_threshold": rows["passes_filter"],
            "ligand_expr_percent": rows["ligand_fraction"],
            "receptor_expr_percent": rows["receptor_fraction"],
            "above_expr_threshold_ref": if_in_reference(pc.greater(pc.min_element_wise(*theirs), min_fraction)),
            "ligand_expr_percent_ref": if_in_reference(theirs[0]),
            "receptor_expr_percent_ref": if_in_reference(theirs[1]),
            "ligand_CS_component": rows["ligand_mean"],
            "ligand_CS_CI": interval("ligand"),
            "receptor_CS_component": rows["receptor_mean"],
            "receptor_CS_CI": interval("receptor"),
            "is_significant": rows["significant"],
            "is_significant_ref": if_in_reference(rows["reference_significant"]),
            "trend_vs_ref": _translated(rows["trend"], _TRENDS),
        }
    )


def _interaction(rows: pa.Table) -> dict[str, Any]:
    sides = {side: pc.replace_substring(rows[f"{side}_complex"], "_", ",") for side in ("ligand", "receptor")}
    return {"LRI_ID": rows["interaction_id"], **sides}


def _translated(column: pa.ChunkedArray, words: Mapping[str, str]) -> pa.ChunkedArray:
    return pa.array(words.values(), pa.string()).take(pc.index_in(column, pa.array(words, pa.string())))
