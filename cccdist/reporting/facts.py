"""A manifest in words. A page gets passed on, so it names files without their folders."""

import re
from collections.abc import Mapping
from typing import Any, NamedTuple

from cccdist.errors import listing
from cccdist.io.criteria import FDR_LEVEL

_MOST_NAMED = 500
_SHORT = 120
_FILE_OPTIONS = "pairs", "microenvs", "labels", "genotypes", "genes", "gene_sets", "covariates", "triplets", "map", "db"
# What the headlines and `what_was_run` say in their own words, or no reader needs.
_SAID = {"program", "version", "kind", "format_version", "command", "options", "inputs", "database", "panel", "tables"}
_SAID |= {"files", "left_out", "n_cells", "n_donors", "n_selected", "estimated_memory", "planted", "tests", "calls"}
_FITTED = "ok", "not converged"
_CAUSES = {
    "cells_not_matching_where": "Cells that do not match --where",
    "cells_without_label": "Cells without a label",
    "cells_without": "Cells without a value in",
    "cell_types_with_too_few_cells": "Cell types not tested, for too few cells",
    "interactions_with_genes_not_in_data": "Interactions with a gene that the data lacks",
    "interactions_with_genes_not_in_panel": "Interactions with a gene that the panel lacks",
    "genes_not_in_data": "Database genes that the data lacks",
    "genes_not_in_panel": "Database genes that the panel lacks",
}


class Fact(NamedTuple):
    name: str
    text: str
    details: str = ""
    """What is too long to show unasked."""


def file_name(path: object) -> str:
    return re.split(r"[/\\]", str(path).rstrip("/\\"))[-1]


def headlines(manifest: Mapping[str, Any]) -> list[Fact]:
    tests, calls = manifest.get("tests", {}), manifest.get("calls", {})
    numbers = {
        "cells": manifest.get("n_cells"),
        "donors": manifest.get("n_donors"),
        "cell types": len(manifest.get("cell_types", ())) or None,
        "tested": tests.get("tested"),
        f"at q < {FDR_LEVEL}": tests.get("significant"),
        f"trends at q < {FDR_LEVEL}": manifest.get("trends", {}).get("significant"),
        "triplets": manifest["tables"].get("triplets"),
        "selected": manifest.get("n_selected"),
        **{name: calls.get(name) for name in ("significant", "up", "down")},
    }
    return [Fact(name, f"{number:,}") for name, number in numbers.items() if number is not None]


def what_was_run(manifest: Mapping[str, Any]) -> list[Fact]:
    facts = [Fact("Command", f"cccdist {manifest['command']} (version {manifest['version']})")]
    if inputs := [_input(each) for each in manifest.get("inputs", ())]:
        facts.append(_fact("Inputs", inputs))
    for name in ("database", "panel"):
        if about := manifest.get(name):
            sizes = [f"{about[key]:,} {key[2:]}" for key in ("n_interactions", "n_cells", "n_genes") if key in about]
            facts.append(Fact(name.capitalize(), f"{file_name(about['name'])}: {listing(sizes)}"))
    for name, value in manifest.get("options", {}).items():
        if value not in (None, [], {}) and value is not False:
            is_file = name in _FILE_OPTIONS and isinstance(value, str)
            flag = f"--{name.replace('_', '-')}" if name[1:] else f"-{name}"
            facts.append(_fact(flag, file_name(value) if is_file else value))
    return facts + [_fact(_words(name), value) for name, value in manifest.items() if name not in _SAID and value]


def left_out(manifest: Mapping[str, Any]) -> list[Fact]:
    causes = {
        name: {key: each for key, each in value.items() if each} if name == "cells_without" else value
        for name, value in manifest.get("left_out", {}).items()
    }
    facts = [_fact(_CAUSES.get(name) or _words(name), value) for name, value in causes.items() if value]
    tests = manifest.get("tests", {})
    if (n_filtered := tests.get("measured", 0) - tests.get("tested", 0)) > 0:
        facts.append(Fact("Combinations that did not pass the filters", f"{n_filtered:,} of {tests['measured']:,}"))
    if unfitted := {name: n for name, n in manifest.get("statuses", {}).items() if name not in _FITTED}:
        facts.append(_fact("Triplets without a fit", unfitted))
    return facts


def _input(about: Mapping[str, Any]) -> str:
    sizes = (f"{about[key]:,} {key[2:]}" for key in about if key.startswith("n_") and isinstance(about[key], int))
    values = [f"{about['values']} in {about['layer']}"] if about.get("values") and "layer" in about else []
    labels = [f"labels from {file_name(about['labels']['name'])}"] if about.get("labels") else []
    details = ", ".join([*sizes, *values, *labels])
    return file_name(about["name"]) + (f" ({details})" if details else "")


def _fact(name: str, value: Any) -> Fact:
    text = _text(value)
    if len(text) > _SHORT and isinstance(value, Mapping | list):
        return Fact(name, f"{len(value):,}: {text[: _SHORT // 2]}…", text[: 100 * _MOST_NAMED])
    return Fact(name, text)


def _text(value: Any) -> str:
    if isinstance(value, Mapping):
        return listing((f"{key} ({_text(each)})" for key, each in value.items()), _MOST_NAMED)
    if isinstance(value, list):
        return listing(map(_text, value), _MOST_NAMED)
    if isinstance(value, bool):
        return "yes" if value else "no"
    return f"{value:,}" if isinstance(value, int) else f"{value:.4g}" if isinstance(value, float) else str(value)


def _words(key: str) -> str:
    return key.removeprefix("n_").replace("_", " ").capitalize()
