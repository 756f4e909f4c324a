"""Writes a comparison: its tables in three forms, its figures as JSON, and one HTML page."""

import json
import pathlib
from collections.abc import Iterator, Mapping

import numpy as np

from vps_jax.datasets.base import FrameSequence, Split
from vps_jax.display.overlays import overlay_at_width, tile
from vps_jax.display.pages import figure_html, page, table_html, text_html
from vps_jax.display.tables import (
    TITLES,
    Table,
    as_latex,
    as_markdown,
    as_text,
    percent,
    track_table,
)
from vps_jax.evaluation import compare
from vps_jax.evaluation.compare import Run
from vps_jax.io.files import write_atomically
from vps_jax.io.images import encode_image
from vps_jax.structures import LabelSpace

_CLIPS_SHOWN = 4
_FRAMES_SHOWN = 3
_PAGE_WIDTH = 1280


def _class_table(runs: Mapping[str, Run], key: str) -> Table:
    names, columns = list(runs), [run.scores["per_class"] for run in runs.values()]
    table = [[TITLES[key], *names, *(f"{name} − {names[0]}" for name in names[1:])]]
    for label in columns[0]:
        base, *others = values = [column[label][key] for column in columns]
        if any(value is not None for value in values):
            table.append([label, *map(percent, values), *(compare.signed(x, base) for x in others)])
    return table


def _mistake_table(runs: Mapping[str, Run]) -> Table:
    keys = "id_switches", "merged_objects", "objects"
    rows = [[name, *(str(run.scores[key]) for key in keys)] for name, run in runs.items()]
    return [["", "Id switches", "Merged objects", "True objects, over all frames"], *rows]


def _clip_picture(
    sequence: FrameSequence, runs: Mapping[str, Run], labels: LabelSpace
) -> np.ndarray:
    """A row for each of a few frames: the truth, and then each run. Without images, on grey."""
    frames = [frame for frame in sequence.frames if frame.label]
    pictures, width = [], _PAGE_WIDTH // (1 + len(runs))
    for index in np.unique(np.linspace(0, len(frames) - 1, _FRAMES_SHOWN).round().astype(int)):
        frame = frames[index]
        assert frame.label
        results = [run.predictions.frames[sequence.name, frame.name]() for run in runs.values()]
        grey = np.full((*results[0].slots.shape, 3), 128, np.uint8)
        image = frame.read_image() if frame.image else grey
        for result in frame.label(), *results:
            pictures.append(overlay_at_width(image, result, labels, width))
    return tile(pictures, columns=1 + len(runs))


def _clip_parts(runs: Mapping[str, Run], split: Split, key: str) -> Iterator[str]:
    scores = {
        clip: [run.clips[clip][key] for run in runs.values()]
        for clip in next(iter(runs.values())).clips
    }
    ranked = sorted(scores, key=lambda clip: -np.ptp([x or 0 for x in scores[clip]]))
    for clip in ranked[:_CLIPS_SHOWN]:
        cameras = [s for s in split.sequences if (s.scene or s.name) == clip]
        picture = _clip_picture(cameras[len(cameras) // 2], runs, split.labels)
        columns = [f"{name} ({TITLES[key]} {percent(x)})" for name, x in zip(runs, scores[clip])]
        caption = f"{clip}, from left to right: truth, {', '.join(columns)}"
        yield figure_html(encode_image(picture, ".jpg"), "jpeg", caption)


def write_comparison(
    folder: pathlib.Path, title: str, runs: Mapping[str, Run], split: Split
) -> str:
    """Returns the text form."""
    base, method = next(iter(runs.values())), compare.describe_method(runs)
    tables = [compare.paper_table(runs)] if "pq" in base.scores else []
    if "hota" in base.scores:
        tables.append(track_table("", {name: run.scores for name, run in runs.items()}))
    tables.append(compare.difference_table(runs))
    key = next(key for key in ("wstq", "vpq", "pq", "hota") if key in base.scores)
    parts = [*map(table_html, tables), text_html("p", method)]
    if "id_switches" in base.scores:
        parts += ["<h2>Tracking mistakes</h2>", table_html(_mistake_table(runs))]
    by_class = [x for x in ("vpq" if "vpq" in base.scores else "pq", "hota") if x in base.scores]
    parts += ["<h2>Classes</h2>", *(table_html(_class_table(runs, x)) for x in by_class)]
    parts += ["<h2>The clips that differ most</h2>", *_clip_parts(runs, split, key)]
    figures = {
        name: run.scores | {"difference_intervals": compare.intervals(run, base)}
        for name, run in runs.items()
    }
    files = {
        "table.txt": "\n\n".join([*map(as_text, tables), method]),
        "table.md": "\n\n".join([*map(as_markdown, tables), method]),
        "table.tex": "\n\n".join([*map(as_latex, tables), f"% {method}"]),
        "scores.json": json.dumps(figures, indent=2),
        "report.html": page(title, parts),
    }
    for name, content in files.items():
        write_atomically(folder / name, content + "\n")
    return files["table.txt"]
