"""Scores as tables of text in percent, for the terminal and the report."""

import re
from collections.abc import Mapping
from typing import Any, NamedTuple

from tabulate import tabulate

Table = list[list[str]]  # The first row is the header.

_PANOPTIC_TITLES = {
    "vpq": "VPQ",
    "vpq_things": "VPQ things",
    "vpq_stuff": "VPQ stuff",
    "pq": "PQ",
    "sq": "SQ",
    "rq": "RQ",
    "stq": "STQ",
    "aq": "AQ",
    "wstq": "wSTQ",
    "waq": "wAQ",
    "miou": "mIoU",
    "iou": "IoU",
}
_TRACK_TITLES = {
    "hota": "HOTA",
    "deta": "DetA",
    "assa": "AssA",
    "loca": "LocA",
    "smotsa": "sMOTSA",
    "idf1": "IDF1",
    "mots_id_switches": "IDSW",
}
TITLES = _PANOPTIC_TITLES | _TRACK_TITLES
TRACK_NOTE = "IDSW is the number of id switches by MOTS's rule."
_GROUPS = ("", "_things", "_stuff")


def percent(value: float | None) -> str:
    return "n/a" if value is None else f"{100 * value:.1f}"


def score_table(
    corner: str, rows: Mapping[str, Mapping[str, Any]], titles: Mapping[str, str] = _PANOPTIC_TITLES
) -> Table:
    """One row for each named set of scores."""
    shown = {
        key: str if key == "mots_id_switches" else percent
        for key in titles
        if key in next(iter(rows.values()))
    }
    body = [
        [name, *(show(scores[key]) for key, show in shown.items())] for name, scores in rows.items()
    ]
    return [[corner, *(titles[key] for key in shown)], *body]


def track_table(corner: str, rows: Mapping[str, Mapping[str, Any]]) -> Table:
    """HOTA and the MOTS scores. Beside the panoptic scores they wouldn't fit a terminal."""
    return score_table(corner, rows, _TRACK_TITLES)


def window_table(scores: Mapping[str, Any]) -> Table:
    """All, things and stuff: VPQ for each window, or PQ, SQ and RQ for stills."""
    if "vpq" not in scores:
        rows = {TITLES[key]: [scores[key + g] for g in _GROUPS] for key in ("pq", "sq", "rq")}
    else:
        rows = {
            f"VPQ, window of {window}": [scores[f"vpq{g}_by_window"][window] for g in _GROUPS]
            for window in scores["vpq_by_window"]
        }
    return [["", "all", "things", "stuff"], *([k, *map(percent, v)] for k, v in rows.items())]


class ScoreTables(NamedTuple):
    """In each part the panoptic scores come first, and then those of tracks."""

    classes: list[Table]
    windows: list[Table]
    headline: list[Table]  # With a row for each tracker that was scored.


def score_tables(scores: Mapping[str, Any]) -> ScoreTables:
    corner, headline = (
        "tracker" if "trackers" in scores else "",
        scores.get("trackers") or {"all": scores},
    )
    tables = ScoreTables([], [], [])
    if "pq" in scores:
        tables.classes.append(score_table("class", scores["per_class"]))
        tables.windows.append(window_table(scores))
        tables.headline.append(score_table(corner, headline))
    if "hota" in scores:
        if occurring := {k: x for k, x in scores["per_class"].items() if x["hota"] is not None}:
            tables.classes.append(track_table("class", occurring))
        tables.headline.append(track_table(corner, headline))
    return tables


def _laid_out(table: Table, style: Any) -> str:
    """Names to the left and figures to the right, with each cell's text as it is."""
    sides = ["left", *["right"] * (len(table[0]) - 1)]
    return tabulate(table[1:], table[0], style, colalign=sides, disable_numparse=True)


def as_text(table: Table) -> str:
    return _laid_out(table, "plain")


def describe_method(scores: Mapping[str, Any]) -> str:
    text = f"Percent, over {scores['frames']} labelled frames. Protocol: {scores['protocol']}."
    if "hota" in scores:
        text += f" {TRACK_NOTE}"
    if scores.get("miou") is not None and scores.get("objects") == 0:
        text += " The truth has no object with an id, and DeepLab2's AQ and STQ are then 0."
    if "frame_step" in scores:
        text += f" The model saw frames {scores['frame_step']} apart."
    if views := scores.get("views"):
        scales = ", ".join(f"{scale:g}" for scale in sorted({1, *views["scales"]}))
        text += f" Averaged over scales {scales}{', each also mirrored' * views['flip']}."
    if "stitching" in scores:
        text += f" Stitching of cameras: {scores['stitching']}."
    if "flow_error" in scores:
        text += (
            f" Flow end-point error: {scores['flow_error']:.2f} px, against "
            f"{scores['zero_flow_error']:.2f} px for zero flow."
        )
    return text


def summary(scores: Mapping[str, Any]) -> str:
    tables = [as_text(table) for part in score_tables(scores) for table in part]
    return "\n\n".join([*tables, describe_method(scores)])


def as_markdown(table: Table) -> str:
    rows = [[re.sub(r"([\\`*_<>&|~\[\]])", r"\\\1", cell) for cell in row] for row in table]
    return _laid_out(rows, "pipe")


_LATEX = {
    **{sign: f"\\{sign}" for sign in "#$%&_{}"},
    **{sign: f"{{{sign}}}" for sign in "[*"},  # At a row's start, \\ would take these as its own.
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    "−": "$-$",
}


def as_latex(table: Table) -> str:
    rows = [[cell.translate(str.maketrans(_LATEX)) for cell in row] for row in table]
    return _laid_out(rows, "latex_raw")
