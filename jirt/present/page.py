"""A page of facts, tables and notes, as plain text or as HTML."""

import textwrap
from html import escape
from typing import NamedTuple

_WIDTH = 100


class Table(NamedTuple):
    """The first column is text; the others line up on the right."""

    header: list[str]
    rows: list[list[str]]
    footnote: str = ""


class Page(NamedTuple):
    title: str
    facts: list[tuple[str, str]]
    tables: list[Table]
    notes: list[str]

    @property
    def _stated(self) -> list[tuple[str, str]]:
        return [fact for fact in self.facts if fact[1]]

    def text(self) -> str:
        indent = 2 + max(len(name) for name, _ in self._stated)
        lines = [self.title, "", *(_wrapped(value, name.ljust(indent)) for name, value in self._stated)]
        for table in self.tables:
            widths = [max(map(len, column)) for column in zip(table.header, *table.rows, strict=True)]
            lines.append("")
            for first, *rest in [table.header, *table.rows]:
                cells = [
                    first.ljust(widths[0]),
                    *(cell.rjust(width) for cell, width in zip(rest, widths[1:], strict=True)),
                ]
                lines.append("  ".join(cells).rstrip())
            lines += [table.footnote] * bool(table.footnote)
        if self.notes:
            lines += ["", "Look at", *(_wrapped(note, "- ") for note in self.notes)]
        return "\n".join(lines)

    def html(self) -> str:
        parts = [f"<p><strong>{escape(self.title)}</strong></p><table>"]
        parts += [f"<tr>{_cell('th', name, 'left')}{_cell('td', value, 'left')}</tr>" for name, value in self._stated]
        parts.append("</table>")
        for table in self.tables:
            body = "".join(_row("td", row) for row in table.rows)
            parts.append(
                f"<table style='margin-top:1em'><thead>{_row('th', table.header)}</thead><tbody>{body}</tbody></table>"
            )
            parts += [f"<p>{escape(table.footnote)}</p>"] * bool(table.footnote)
        if self.notes:
            parts += [
                "<p><strong>Look at</strong></p><ul>",
                *(f"<li>{escape(note)}</li>" for note in self.notes),
                "</ul>",
            ]
        # The classes stop notebooks from typesetting dollar signs in users' names.
        return f"<div class='tex2jax_ignore mathjax_ignore'>{''.join(parts)}</div>"


def _wrapped(text: str, start: str) -> str:
    return textwrap.fill(text, _WIDTH, initial_indent=start, subsequent_indent=" " * len(start), break_on_hyphens=False)


def _cell(tag: str, text: str, side: str) -> str:
    return f"<{tag} style='text-align:{side};padding:0.15em 0.6em'>{escape(text)}</{tag}>"


def _row(tag: str, cells: list[str]) -> str:
    return f"<tr>{''.join(_cell(tag, cell, 'right' if k else 'left') for k, cell in enumerate(cells))}</tr>"
