"""What the commands print when they are done."""

import itertools
from pathlib import Path
from typing import TYPE_CHECKING, Any

from cccdist.errors import listing

if TYPE_CHECKING:
    from cccdist.io.results import Result

_TOP_HITS = 10


def of_result(result: "Result") -> str:
    manifest = result.manifest
    tests, left_out = manifest["tests"], manifest["left_out"]
    kinds = listing(dict.fromkeys(each["values"] for each in manifest["inputs"]))
    lines = [f"{manifest['n_cells']:,} cells in {len(manifest['cell_types']):,} types; values: {kinds}."]
    if database := manifest.get("database"):
        n_found = database["n_interactions"] - left_out["interactions_with_genes_not_in_data"]
        lines.append(f"{database['name']}: {n_found:,} of {database['n_interactions']:,} interactions are in the data.")
    lines += _left_out(left_out)
    lines.append(f"{tests['tested']:,} combinations tested; {tests['significant']:,} at q < 0.05.")
    lines.append(f"Results: {Path(result.folder or '', next(iter(result)))}.parquet")
    return "\n".join(lines)


def _left_out(left_out: dict[str, Any]) -> list[str]:
    lines = []
    if count := left_out["cells_without_label"]:
        lines.append(f"Left out: {count:,} cells without a label.")
    if count := left_out["cells_not_matching_where"]:
        lines.append(f"Left out: {count:,} cells that do not match --where.")
    if types := left_out["cell_types_with_too_few_cells"]:
        lines.append(f"Not tested, for too few cells: {listing(f'{name} ({size})' for name, size in types.items())}.")
    if genes := left_out.get("genes_measured_in_too_few_cells"):
        lines.append(f"Not tested in types whose inputs lack them: {listing(genes)}.")
    return lines


def of_demo(result: "Result") -> str:
    key = ["source", "target", "interaction_id"]
    planted = {tuple(signal[name] for name in key) for signal in result.manifest["planted"]}
    top = result["interactions"].nlargest(_TOP_HITS, "z_score")
    found = [tuple(row) in planted for row in top[key].to_numpy()]
    shown = top[["source", "target", "ligand_complex", "receptor_complex", "score", "z_score", "q_value"]]
    table = shown.assign(planted=["yes" if flag else "no" for flag in found])
    return (
        f"\nTop hits ({sum(found)} of the {len(planted)} planted signals are among them):\n"
        f"{table.to_string(index=False, float_format='{:.3g}'.format)}\n\n"
        f"The files are in {result.folder}. Next, on your own data:\n"
        "  cccdist run DATA.h5ad --cell-type COLUMN --out results"
    )


def unused_folder(name: str) -> str:
    candidates = itertools.chain([name], (f"{name}-{number}" for number in itertools.count(2)))
    return next(candidate for candidate in candidates if not Path(candidate).exists())


def of_store(record: dict[str, Any], out: str) -> str:
    size = sum(record["files"].values())
    lines = [f"{record['n_cells']:,} cells by {record['n_genes']:,} genes; values: {record['values']}."]
    if record["not_copied"]:
        lines.append(f"Not copied: {listing(record['not_copied'])}.")
    return "\n".join([*lines, f"Store: {out} ({size / 1e6:,.0f} MB)"])


def of_inspection(report: dict[str, Any]) -> str:
    lines = []
    for each in report["inputs"]:
        lines += [
            each["name"],
            f"  size: {each['n_cells']:,} cells by {each['n_genes']:,} genes, {each['n_stored_values']:,} stored "
            f"values ({each['layout']})",
            f"  values: {each['values']} (in {each['layer']})",
            f"  other layers: {listing(f'{name} ({kind})' for name, kind in each['other_layers'].items())}",
            f"  gene ids: {each['gene_ids']}",
            f"  species: {each['species']}",
        ]
    labels = (f"{name} ({count:,} labels)" for name, count in report["label_columns"].items())
    lines.append(f"label columns: {listing(labels, most=40)}")
    if database := report["database"]:
        lines.append(
            f"database coverage: {database['name']}, {database['n_genes_found']:,} of {database['n_genes']:,} genes, "
            f"{database['n_interactions_found']:,} of {database['n_interactions']:,} interactions"
        )
    lines.append(f"estimated memory for a run: {report['estimated_memory'] / 1e9:.1f} GB")
    if report["verified"]:
        lines.append("verified: every value was read, and no damage was found")
    return "\n".join([*lines, *(f"problem: {problem}" for problem in report["problems"])])
