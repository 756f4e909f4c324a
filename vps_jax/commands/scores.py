"""Shows and saves the scores of `evaluate` and `score`."""

import json
import re
from typing import Any

from vps_jax.errors import UserError
from vps_jax.io.files import local_path, write_atomically


def check_json_target(path: str | None) -> None:
    """Earlier scores may be replaced, and no other file."""
    if path and local_path(path).exists():
        with local_path(path).open("rb") as file:
            start = file.read(200)
        if start and not re.match(rb'\{\s*"dataset": "\w+",\s*"split"', start):
            raise UserError(f"{path} exists and doesn't hold scores. Name another --json file.")


def show_scores(scores: dict[str, Any], json_path: str | None) -> None:
    from vps_jax.metrics.tables import summary

    print(summary(scores))
    if json_path:
        write_atomically(local_path(json_path), json.dumps(scores, indent=2))
