"""Parts of self-contained HTML pages. Text is escaped here."""

import base64
import html
from collections.abc import Iterable

from vps_jax.display.tables import Table

_STYLE = """
body { font: 15px/1.5 system-ui, sans-serif; color: #222; max-width: 80rem; margin: 2rem auto;
       padding: 0 1rem }
table { border-collapse: collapse; font-variant-numeric: tabular-nums; margin-bottom: 1rem }
th, td { padding: .2rem .8rem; text-align: right; border-bottom: 1px solid #ddd;
         white-space: nowrap }
th:first-child, td:first-child { text-align: left }
img, video { max-width: 100% }
figure { margin: 0 0 1rem }
figcaption { color: #666 }
"""


def table_html(table: Table) -> str:
    def row(tag: str, cells: list[str]) -> str:
        return "<tr>" + "".join(text_html(tag, cell) for cell in cells) + "</tr>"

    return f"<table>{row('th', table[0])}{''.join(row('td', cells) for cells in table[1:])}</table>"


def figure_html(content: bytes, kind: str, caption: str) -> str:
    source, caption = base64.b64encode(content).decode(), html.escape(caption)
    image = f'<img alt="{caption}" src="data:image/{kind};base64,{source}">'
    return f"<figure>{image}<figcaption>{caption}</figcaption></figure>"


def text_html(tag: str, text: str) -> str:
    return f"<{tag}>{html.escape(text)}</{tag}>"


def page(title: str, parts: Iterable[str]) -> str:
    head = f'<meta charset="utf-8">{text_html("title", title)}<style>{_STYLE}</style>'
    body = "".join([text_html("h1", title), *parts])
    return f'<!doctype html><html lang="en"><head>{head}</head><body>{body}</body></html>'
