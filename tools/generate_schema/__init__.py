"""Makes the table of built-in types from the kube-apiserver on PATH: `python -m tools.generate_schema`."""

import re
import shutil
from pathlib import Path

from tools.generate_schema.reference import Reference
from tools.generate_schema.table import make_table


def generate(reference: Reference) -> str:
    definitions = {}
    for path in reference.json("/openapi/v3")["paths"]:
        if re.fullmatch(r"api/v1|apis/[^/]+/[^/]+", path):
            definitions |= reference.json(f"/openapi/v3/{path}")["components"]["schemas"]
    return make_table(definitions, Path(shutil.which("kube-apiserver")).read_bytes())
