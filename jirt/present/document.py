"""A whole HTML page, with its pictures inside it. All text is escaped here."""

import base64
import io
import warnings
from collections.abc import Callable, Iterable, Sequence
from html import escape
from typing import Any

import pandas as pd
lazy from matplotlib import rc_context
lazy from matplotlib.figure import Figure

from jirt.present.page import Table

_STYLE = """
body { font: 15px/1.5 system-ui, sans-serif; color: #1a1a1a; background: white; max-width: 62rem; margin: 2rem auto;
  padding: 0 1rem; overflow-wrap: anywhere }
h1 { font-size: 1.6rem; margin-bottom: 0 }
h2 { margin-top: 2.2rem; border-bottom: 1px solid #ccc; font-size: 1.25rem }
h3 { font-size: 1.05rem; margin: 1.6rem 0 0.2rem }
h2, h3, .lead, .lead + .aside { break-after: avoid }
a { color: #005a8c }
nav a { margin-right: 1.2em; white-space: nowrap }
.lead, .aside { color: #555; margin: 0.2rem 0 0.6rem }
.attention, .clear { border-left: 5px solid #D55E00; background: #fdf3ec; padding: 0.6rem 1rem 0.6rem 2rem }
.clear { border-color: #0072B2; background: #edf5fa }
.attention li + li { margin-top: 0.3rem }
.wide { overflow-x: auto }
table { border-collapse: collapse; margin: 0.6rem 0; font-size: 0.9rem; font-variant-numeric: tabular-nums }
th, td { padding: 0.15rem 0.6rem; text-align: right; vertical-align: top; white-space: nowrap }
th:first-child, td:first-child, .facts td { text-align: left; white-space: normal }
th:first-child, td:first-child { min-width: 8.5rem; max-width: 20rem }
thead th { border-bottom: 1px solid #888 }
tbody tr:nth-child(even) { background: #f5f5f5 }
.formulas td { font-family: "STIX Two Text", Cambria, Georgia, serif; font-size: 1rem }
img { display: block; max-width: 100%; height: auto; margin: 0.6rem 0 }
tr, img, li { break-inside: avoid }
@page { margin: 15mm }
@media print { body { font-size: 10pt; margin: 0; max-width: none } nav, details:not([open]) { display: none }
  table, .formulas td { font-size: 8pt } th, td { padding: 0.1rem 0.35rem } img { max-height: 22cm; width: auto } }
"""
# The browser may fetch nothing and run nothing.
_POLICY = "default-src 'none'; img-src data:; style-src 'unsafe-inline'"


class Document:
    def __init__(self) -> None:
        self._parts, self._sections = list[str](), list[str]()

    def section(self, title: str) -> None:
        self._parts.append(f'<h2 id="section{len(self._sections)}">{escape(title)}</h2>')
        self._sections.append(title)

    def heading(self, title: str, lead: str, anchor: str) -> None:
        self._parts.append(f'<h3 id="{escape(anchor)}">{escape(title)}</h3><p class="lead">{escape(lead)}</p>')

    def aside(self, text: str) -> None:
        self._parts += [f'<p class="aside">{escape(text)}</p>'] * bool(text)

    def attention(self, notes: Sequence[tuple[str | None, str]], otherwise: str) -> None:
        """Each note may lead to a heading."""
        links = (f' <a href="#{escape(to)}">See&nbsp;below.</a>' if to else "" for to, _ in notes)
        items = "".join(f"<li>{escape(text)}{link}</li>" for (_, text), link in zip(notes, links, strict=True))
        self._parts.append(
            f'<ul class="attention">{items}</ul>' if notes else f'<p class="clear">{escape(otherwise)}</p>'
        )

    def facts(self, facts: Iterable[tuple[str, str]], are_formulas: bool = False) -> None:
        rows = "".join(f"<tr><th>{escape(name)}</th><td>{escape(text)}</td></tr>" for name, text in facts if text)
        self._parts.append(f'<table class="facts{" formulas" * are_formulas}">{rows}</table>')

    def table(self, table: Table, folded_as: str = "") -> None:
        head, *body = (
            "<tr>" + "".join(f"<{tag}>{escape(cell)}</{tag}>" for cell in row) + "</tr>"
            for tag, row in [("th", table.header), *(("td", row) for row in table.rows)]
        )
        html = f'<div class="wide"><table><thead>{head}</thead><tbody>{"".join(body)}</tbody></table></div>'
        self._parts.append(f"<details><summary>{escape(folded_as)}</summary>{html}</details>" if folded_as else html)
        self.aside(table.footnote)

    def frame(self, frame: pd.DataFrame, folded_as: str = "") -> None:
        rows = [[str(name), *map(_cell, row)] for name, *row in frame.itertuples()]
        self.table(Table([str(frame.index.name or ""), *map(str, frame.columns)], rows), folded_as)

    def picture(self, plot: Callable[[Any], Any], description: str) -> None:
        """Its text stays text, so the browser's fonts supply letters that Matplotlib's lack."""
        with rc_context({"svg.fonttype": "none", "svg.hashsalt": "jirt"}), warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Glyph .* missing from font")
            figure = plot(Figure())
            # Left to savefig, the layout would be made twice, and it is most of the work.
            figure.get_layout_engine().execute(figure)
            figure.set_layout_engine(None)
            figure.savefig(buffer := io.BytesIO(), format="svg", dpi=130, metadata={"Date": None})
        source = base64.b64encode(buffer.getvalue()).decode()
        self._parts.append(f'<img alt="{escape(description)}" src="data:image/svg+xml;base64,{source}">')

    def html(self, title: str, subtitle: str) -> str:
        links = "".join(f'<a href="#section{k}">{escape(name)}</a> ' for k, name in enumerate(self._sections))
        return (
            f'<!doctype html>\n<html lang="en"><head><meta charset="utf-8">'
            f'<meta http-equiv="Content-Security-Policy" content="{_POLICY}">'
            f'<meta name="viewport" content="width=device-width, initial-scale=1">'
            f"<title>{escape(title)}</title><style>{_STYLE}</style></head>\n<body><h1>{escape(title)}</h1>"
            f'<p class="lead">{escape(subtitle)}</p><nav>{links}</nav>\n{"\n".join(self._parts)}\n</body></html>\n'
        )


def _cell(value: Any) -> str:
    if isinstance(value, bool):
        return "yes" if value else ""
    if not isinstance(value, int | float):
        return str(value)
    if value != value:
        return ""
    if value.is_integer() or abs(value) >= 1000:
        return f"{value:,.0f}"
    return f"{value:.3f}" if abs(value) >= 0.001 else f"{value:.1e}"
