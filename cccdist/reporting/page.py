"""`cccdist report`."""

from importlib.resources import files
from pathlib import Path

from cccdist import __version__
from cccdist.errors import InputError
from cccdist.io.criteria import Names
from cccdist.io.guards import NOT_TEXT
from cccdist.io.loading import Result, load
from cccdist.io.pages import OPENING, REPORT, require_room_for_report
from cccdist.io.paths import PathLike, as_path, make_folder, whole_file
from cccdist.reporting import facts
from cccdist.reporting.kinds import kind_of
from cccdist.reporting.methods import methods
from cccdist.reporting.tables import embedded_tables

LARGEST_PAGE = 12_000_000
"""Bytes. The tables get what the rest leaves."""
_OTHER_FILES = ".pdf", ".docx", ".xlsx", ".png", ".svg"


def report(
    result: Result | PathLike,
    *,
    out: PathLike | None = None,
    source: Names = None,
    target: Names = None,
    gene: Names = None,
    pathway: Names = None,
    significant: bool = False,
    overwrite: bool = False,
    quiet: bool = False,
) -> Path:
    """Write one self-contained HTML page about a result, and return its path.

    Args:
        result: A result or its folder.
        out: The page, or a folder for it; by default report.html in the result's folder, which is written anew.
        source, target, gene, pathway, significant: Only these rows, as for `Result.select`.
        overwrite: Replace an earlier report at `out`.
        quiet: For the command line; the function prints nothing.
    """
    result = load(result, source=source, target=target, gene=gene, pathway=pathway, significant=significant)
    if (place := result.folder if out is None else as_path(out)) is None:
        raise InputError("this result has no folder to write its report to. Pass `out`, such as 'report.html'.")
    path = place / REPORT if place.is_dir() or not place.suffix else place
    if path.suffix.casefold() in _OTHER_FILES:
        raise InputError(f"--out {path} must be an .html file. A browser can print it, or save each of its plots.")
    require_room_for_report(path, overwrite=overwrite or out is None)
    page = render(result)
    try:
        make_folder(path.parent)
        with whole_file(path, path.parent) as file:
            file.write(page)
    except (PermissionError, FileExistsError, NotADirectoryError) as error:
        raise InputError(f"cannot write {path}: {error.strerror}. Choose another place with --out.") from error
    return path


def render(result: Result) -> bytes:
    import jinja2

    from cccdist.reporting.pictures import pictures

    def asset(name: str) -> str:
        return (files(__package__) / name).read_text(encoding="utf-8")

    manifest, kind = result.manifest, kind_of(result)
    template = jinja2.Environment(autoescape=True, undefined=jinja2.StrictUndefined).from_string(asset("page.html"))
    content = {
        "title": kind.title,
        "name": result.folder.name if result.folder else "",
        "version": __version__,
        "criteria": result.criteria,
        "headlines": facts.headlines(manifest),
        "run": facts.what_was_run(manifest),
        "left_out": facts.left_out(manifest),
        "pictures": pictures(result, kind),
        "methods": methods(manifest),
        "not_text": NOT_TEXT,
        "style": asset("page.css"),
        "script": asset("page.js"),
    }
    room = LARGEST_PAGE - len(template.render(content, tables=[], others=[]).encode())
    tables = embedded_tables(result, kind, room)
    others = [name for name in result if name not in {table["name"] for table in tables}]
    return OPENING + template.render(content, tables=tables, others=others).encode(errors="replace")
