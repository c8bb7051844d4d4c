"""Two-column tables for a terminal and a notebook. Users' text stays text in both."""

import html
import textwrap
from abc import ABC, abstractmethod

Rows = list[tuple[str, str]]

_WIDTH = 100


def printable(text: str) -> str:
    """With line breaks and terminal control codes spelt out."""
    return "".join(c if c.isprintable() else ascii(c)[1:-1] for c in text)


def text_table(title: str, rows: Rows) -> str:
    margin = min(max(len(label) for label, _ in rows), 30) + 4
    lines = [
        textwrap.fill(
            printable(text),
            _WIDTH,
            initial_indent=f"  {printable(label)}  ".ljust(margin),
            subsequent_indent=" " * margin,
            break_on_hyphens=False,
        )
        for label, text in rows
    ]
    return "\n".join([title, *lines])


def html_table(title: str, rows: Rows) -> str:
    left = 'style="text-align:left"'
    body = "".join(
        f"<tr><th {left}>{html.escape(label)}</th><td {left}>{html.escape(text)}</td></tr>"
        for label, text in rows
    )
    # These classes keep a notebook's MathJax from reading $ in a column's name.
    classes = 'class="tex2jax_ignore mathjax_ignore"'
    return f"<table {classes}><caption {left}>{html.escape(title)}</caption>{body}</table>"


class Tabulated(ABC):
    """Prints as its table."""

    @abstractmethod
    def table(self) -> tuple[str, Rows]:
        """A title and rows."""

    def __repr__(self) -> str:
        return text_table(*self.table())

    def _repr_html_(self) -> str:
        return html_table(*self.table())
