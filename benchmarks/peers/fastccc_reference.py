"""FastCCC's panels: build DATA DB_FOLDER OUT, or query DATA DB_FOLDER PANEL_FOLDER MAP OUT."""

import shutil
import sys
from pathlib import Path

from fastccc import build_reference, infer_query

step, data, database, *rest, out = sys.argv[1:]
if step == "build":
    build_reference.build_reference_workflow(database, data, None, "panel", out, meta_key="cell_type")
else:
    # A copy, since its first query writes into the panel.
    panel = shutil.copytree(rest[0], Path(out, "panel"), copy_function=shutil.copyfile)
    panel.chmod(0o755)
    infer_query.infer_query_workflow(database, str(panel), data, None, out, rest[1], meta_key="cell_type")
