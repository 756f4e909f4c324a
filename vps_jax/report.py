"""A run's report.html: scores, curves, and predictions beside truth, in one file."""

import base64
import html
import io
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from matplotlib.figure import Figure

from vps_jax.io.images import encode_image
from vps_jax.metrics import tables

_STYLE = """
body { font: 15px/1.5 system-ui, sans-serif; color: #222; max-width: 70rem; margin: 2rem auto;
       padding: 0 1rem }
table { border-collapse: collapse; font-variant-numeric: tabular-nums; margin-bottom: 1rem }
th, td { padding: .2rem .8rem; text-align: right; border-bottom: 1px solid #ddd }
th:first-child, td:first-child { text-align: left }
img, video { max-width: 100% }
figure { margin: 0 0 1rem }
figcaption { color: #666 }
"""
_NOT_CURVES = ("step", "stage", "steps_per_second", "skipped")


def _table(table: tables.Table) -> str:
    def row(tag: str, cells: list[str]) -> str:
        return "<tr>" + "".join(f"<{tag}>{html.escape(cell)}</{tag}>" for cell in cells) + "</tr>"

    return f"<table>{row('th', table[0])}{''.join(row('td', cells) for cells in table[1:])}</table>"


def _figure(content: bytes, kind: str, caption: str) -> str:
    source, caption = base64.b64encode(content).decode(), html.escape(caption)
    image = f'<img alt="{caption}" src="data:image/{kind};base64,{source}">'
    return f"<figure>{image}<figcaption>{caption}</figcaption></figure>"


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
    parts = [f"<h1>{html.escape(title)}</h1>"]
    if scores:
        per_class, per_window, headline = map(_table, tables.score_tables(scores))
        parts += [
            "<h2>Scores</h2>",
            headline,
            f"<p>{html.escape(tables.describe_method(scores))}</p>",
        ]
        parts += [per_window, "<h2>Classes</h2>", per_class]
    if examples:
        parts.append("<h2>Frame, truth and prediction</h2>")
        parts += [_figure(encode_image(x, ".jpg"), "jpeg", name) for name, x in examples.items()]
    if history:
        caption = "By step. Validation is on clips held out of train."
        parts += ["<h2>Training</h2>", _figure(_curves(history), "png", caption)]
    head = f'<meta charset="utf-8"><title>{html.escape(title)}</title><style>{_STYLE}</style>'
    return f'<!doctype html><html lang="en"><head>{head}</head><body>{"".join(parts)}</body></html>'
