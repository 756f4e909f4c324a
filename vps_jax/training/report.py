"""A run's report.html: scores, curves, and predictions beside truth, in one file."""

import io
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from matplotlib.figure import Figure

from vps_jax.display import tables
from vps_jax.display.pages import figure_html, page, table_html, text_html
from vps_jax.io.images import encode_image
from vps_jax.training import probe

_NOT_CURVES = ("step", "stage", "frames_per_second", "input_wait", "skipped")


def _curves(history: Sequence[Mapping[str, Any]]) -> bytes:
    """A panel for each logged quantity, with a colour for each stage."""
    names = list(dict.fromkeys(key for entry in history for key in entry if key not in _NOT_CURVES))
    stages = list(dict.fromkeys(entry["stage"] for entry in history))
    rows = -(-len(names) // 4)
    figure = Figure(figsize=(12, 2.3 * rows), layout="constrained")
    for index, name in enumerate(names):
        axes = figure.add_subplot(rows, 4, index + 1, title=name)
        for number, stage in enumerate(stages):
            points = [(e["step"], e[name]) for e in history if e["stage"] == stage and name in e]
            style = "o-" if len(points) < 10 else "-"
            axes.plot(*np.reshape(points, (-1, 2)).T, style, color=f"C{number}", label=stage)
        axes.grid(alpha=0.3)
    figure.axes[0].legend()
    content = io.BytesIO()
    figure.savefig(content, format="png", dpi=95)
    return content.getvalue()


def render_report(
    title: str,
    scores: Mapping[str, Any],
    history: Sequence[Mapping[str, Any]],
    examples: Mapping[str, np.ndarray],
) -> str:
    parts = []
    if scores:
        classes, windows, headline = (map(table_html, x) for x in tables.score_tables(scores))
        parts += ["<h2>Scores</h2>", *headline, text_html("p", tables.describe_method(scores))]
        parts += [*windows, "<h2>Classes</h2>", *classes]
    if probed := [entry for entry in history if probe.CHANGE in entry]:
        loss, change = probed[-1][probe.LOSS], probed[-1][probe.CHANGE]
        finding = (
            f"On held-out clips the loss is {loss:.4g}. With another scene's frames as their past, "
            f"it changes by {change:+.3g}. A model that ignores the past shows no change."
        )
        parts += ["<h2>Use of the past</h2>", text_html("p", finding)]
    if examples:
        parts.append("<h2>Frame, truth and prediction</h2>")
        parts += [
            figure_html(encode_image(x, ".jpg"), "jpeg", name) for name, x in examples.items()
        ]
    if history:
        caption = "By step. Validation is on clips held out of train."
        parts += ["<h2>Training</h2>", figure_html(_curves(history), "png", caption)]
    return page(title, parts)
