"""Prints TrackEval's scores of ROOT/truth/*.txt and ROOT/prediction/*.txt as JSON.

It runs in the peers' own environment: `$LABEL_PEERS_PYTHON trackeval_side.py ROOT`.
"""

import contextlib
import json
import pathlib
import sys
from typing import Any

import numpy as np
from trackeval.datasets import KittiMOTS
from trackeval.metrics import CLEAR, HOTA, Identity

FIELDS = {
    "hota": "HOTA",
    "deta": "DetA",
    "assa": "AssA",
    "loca": "LocA",
    "smotsa": "sMOTA",
    "idf1": "IDF1",
    "mots_id_switches": "IDSW",
}


def ours(results: list[dict[str, Any]]) -> dict[str, float]:
    fields = {key: value for result in results for key, value in result.items()}
    return {key: float(np.mean(fields[name])) for key, name in FIELDS.items()}


def scores(root: pathlib.Path) -> dict[str, Any]:
    """By class, and then by sequence or "all"."""
    lengths = json.loads((root / "lengths.json").read_text())
    dataset = KittiMOTS(
        {
            "GT_FOLDER": str(root / "truth"),
            "GT_LOC_FORMAT": "{gt_folder}/{seq}.txt",
            "TRACKERS_FOLDER": str(root),
            "TRACKERS_TO_EVAL": ["prediction"],
            "TRACKER_SUB_FOLDER": "",
            "SEQ_INFO": lengths,
        }
    )
    metrics = HOTA(), CLEAR(), Identity()
    results: dict[str, Any] = {"car": {}, "pedestrian": {}}
    for name in lengths:
        raw = dataset.get_raw_seq_data("prediction", name)
        for label, sequences in results.items():
            data = dataset.get_preprocessed_seq_data(raw, label)
            sequences[name] = [metric.eval_sequence(data) for metric in metrics]
    for sequences in results.values():
        sequences["all"] = [
            metric.combine_sequences({name: x[index] for name, x in sequences.items()})
            for index, metric in enumerate(metrics)
        ]
    return {label: {k: ours(x) for k, x in of.items()} for label, of in results.items()}


if __name__ == "__main__":
    with contextlib.redirect_stdout(sys.stderr):
        found = scores(pathlib.Path(sys.argv[1]))
    print(json.dumps(found))
