"""What every atlas, panel and result says of itself, so that no release misreads another's."""

from collections.abc import Mapping
from typing import Any

from cccdist import __version__
from cccdist.errors import InputError


def signature(kind: str, format_version: int) -> dict[str, Any]:
    return {"program": "cccdist", "version": __version__, "kind": kind, "format_version": format_version}


def require_format(name: object, record: Mapping[str, Any], kind: str, newest: int) -> None:
    if record.get("kind", kind) != kind:
        raise InputError(f"{name} is a cccdist {record['kind']}, and not the {kind} that is needed here.")
    if record["format_version"] > newest:
        raise InputError(
            f"{name} has {kind} format {record['format_version']}; this release reads up to {newest}. Upgrade cccdist."
        )
