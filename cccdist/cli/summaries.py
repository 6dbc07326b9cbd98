"""What the commands print when they are done."""

import itertools
from pathlib import Path
from typing import TYPE_CHECKING, Any

from click import echo

import cccdist
from cccdist.errors import listing

if TYPE_CHECKING:
    from cccdist.io.loading import Result

_TOP_HITS = 10


def report(text: str, quiet: bool) -> None:
    if not quiet:
        echo(text, err=True)


def of_result(result: "Result") -> str:
    manifest = result.manifest
    left_out = manifest["left_out"]
    kinds = listing(dict.fromkeys(each["values"] for each in manifest["inputs"]))
    lines = [f"{manifest['n_cells']:,} cells in {len(manifest['cell_types']):,} types; values: {kinds}."]
    if "database" in manifest:
        lines.append(of_database(manifest))
    lines += of_left_out(left_out)
    if tests := manifest.get("tests"):
        lines.append(f"{tests['tested']:,} combinations tested; {tests['significant']:,} at q < 0.05.")
    for name, lineage in manifest.get("lineages", {}).items():
        lines.append(
            f"Lineage {name}: {lineage['n_windows']:,} windows over {lineage['n_cells']:,} cells of "
            f"{listing(lineage['cell_types'])}; {len(lineage['partners']):,} types lie outside it."
        )
    if trends := manifest.get("trends"):
        lines.append(f"{trends['significant']:,} trends at q < 0.05, ranked in trends.parquet.")
    if donors := manifest.get("donors"):
        lines.append(f"Donors: {listing(f'{count:,} in {name}' for name, count in donors.items())}.")
    if calls := manifest.get("calls"):
        lines += [
            f"Panel {manifest['panel']['name']}: housekeeping genes are at {manifest['housekeeping_ratio']:.2f} of "
            f"its level; k = {manifest['k']:.2f}.",
            f"{manifest['tables']['interactions']:,} combinations: {calls['significant']:,} significant; "
            f"against the panel, {calls['up']:,} up and {calls['down']:,} down.",
        ]
    lines.append(f"Results: {result.folder}/{next(iter(result))}.parquet")
    return "\n".join(lines)


def of_database(manifest: dict[str, Any]) -> str:
    database = manifest["database"]
    n_found = database["n_interactions"] - manifest["left_out"]["interactions_with_genes_not_in_data"]
    return f"{database['name']}: {n_found:,} of {database['n_interactions']:,} interactions are in the data."


def of_left_out(left_out: dict[str, Any]) -> list[str]:
    counted = {
        "cells_without_label": "cells without a label",
        "cells_not_matching_where": "cells that do not match --where",
        "cells_with_too_few_genes": "cells that express too few genes",
        "cells_in_too_small_samples": "cells of types that have fewer than --min-cells in their sample",
        "windows_with_too_few_cells": "windows with too few cells",
        "interactions_with_genes_not_in_panel": "interactions whose genes the panel lacks",
    }
    lines = [f"Left out: {left_out[key]:,} {what}." for key, what in counted.items() if left_out.get(key)]
    lines += [
        f"Left out: {n:,} cells without a value in {name}."
        for name, n in left_out.get("cells_without", {}).items()
        if n
    ]
    if splits := left_out.get("splits_not_tested"):
        lines.append(f"Not tested, for too few cells or types: the groups {listing(splits)}.")
    if n := sum(left_out.get("combinations_with_too_few_donors", {}).values()):
        lines.append(f"Not tested, for too few donors with enough cells: {n:,} combinations.")
    if types := left_out.get("cell_types_with_too_few_cells"):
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
        f"The files are in {result.folder}. Open {result.folder}/report.html in a browser.\n"
        "Next, on your own data:\n"
        "  cccdist run DATA.h5ad --cell-type COLUMN --out results\n"
        "  cccdist report results"
    )


def unused_folder(name: str) -> str:
    candidates = itertools.chain([name], (f"{name}-{number}" for number in itertools.count(2)))
    return next(candidate for candidate in candidates if not Path(candidate).exists())


def of_new_panel(panel: Any, out: str) -> str:
    about = cccdist.reference.show(panel)
    return "\n".join([_panel_size(about), *of_left_out(about["left_out"]), f"Panel: {out}"])


def of_panel(about: dict[str, Any]) -> str:
    lines = [
        f"{about['name']} ({about['species']}, {about['origin']}, format {about['format_version']})",
        _panel_size(about),
    ]
    lines += [f"From: {listing(each['name'] for each in about['inputs'])}.", *of_left_out(about["left_out"]), ""]
    return "\n".join(lines + [f"{size:>12,}  {name}" for name, size in about["cell_types"].items()])


def _panel_size(about: dict[str, Any]) -> str:
    return f"{about['n_cells']:,} cells in {len(about['cell_types']):,} types; {about['n_genes']:,} genes."


def of_store(record: dict[str, Any], out: str) -> str:
    size = sum(record["files"].values())
    lines = [f"{record['n_cells']:,} cells by {record['n_genes']:,} genes; values: {record['values']}."]
    if record["not_copied"]:
        lines.append(f"Not copied: {listing(record['not_copied'])}.")
    return "\n".join([*lines, f"Store: {out} ({size / 1e6:,.0f} MB)"])


def of_inspection(found: dict[str, Any]) -> str:
    lines = []
    for each in found["inputs"]:
        lines += [
            each["name"],
            f"  size: {each['n_cells']:,} cells by {each['n_genes']:,} genes, {each['n_stored_values']:,} stored "
            f"values ({each['layout']})",
            f"  values: {each['values']} (in {each['layer']})",
            f"  other layers: {listing(f'{name} ({kind})' for name, kind in each['other_layers'].items())}",
            f"  gene ids: {each['gene_ids']}",
            f"  species: {each['species']}",
        ]
    labels = (f"{name} ({count:,} labels)" for name, count in found["label_columns"].items())
    lines.append(f"label columns: {listing(labels, most=40)}")
    if database := found["database"]:
        lines.append(
            f"database coverage: {database['name']}, {database['n_genes_found']:,} of {database['n_genes']:,} genes, "
            f"{database['n_interactions_found']:,} of {database['n_interactions']:,} interactions"
        )
    lines.append(f"estimated memory for a run: {found['estimated_memory'] / 1e9:.1f} GB")
    if found["verified"]:
        lines.append("verified: every value was read, and no damage was found")
    return "\n".join([*lines, *(f"problem: {problem}" for problem in found["problems"])])
