"""The parts of a self-contained page. All text is escaped here."""

import base64
import io
import os
import warnings
from collections.abc import Callable, Iterable
from html import escape
from typing import Any

from fivesigma.core.errors import InputError
from fivesigma.core.saving import write_atomically
from fivesigma.plot.style import Size, save

_STYLE = """
body { font: 16px/1.45 system-ui, sans-serif; color: #1a1a1a; background: #fff;
       max-width: 72rem; margin: 2rem auto; padding: 0 1rem; overflow-wrap: anywhere }
h1 { font-size: 1.7rem; margin-bottom: .5rem }
h2 { font-size: 1.2rem; margin-top: 2.2rem; border-bottom: 1px solid #ddd }
table { border-collapse: collapse; font-variant-numeric: tabular-nums }
th, td { text-align: left; vertical-align: top; padding: .15rem 1.4rem .15rem 0 }
th { font-weight: 600; overflow-wrap: normal }
.grid { display: grid; gap: 1rem;
        grid-template-columns: repeat(auto-fill, minmax(min(21rem, 100%), 1fr)) }
figure { margin: 0 } figcaption { font-size: .9rem; color: #444 } img { max-width: 100% }
pre { background: #f5f5f5; padding: .8rem; white-space: pre-wrap }
"""


def tag(name: str, text: str) -> str:
    return f"<{name}>{escape(text)}</{name}>"


def table(rows: Iterable[Iterable[str]], header: Iterable[str] = ()) -> str:
    """Without a header, each row's first cell is its heading."""
    head = "".join(tag("th", cell) for cell in header)
    lines = [f"<tr>{head}</tr>"] if head else []
    for first, *rest in rows:
        cells = tag("td" if head else "th", first) + "".join(tag("td", cell) for cell in rest)
        lines.append(f"<tr>{cells}</tr>")
    return f"<table>{''.join(lines)}</table>"


def figure(draw: Callable[..., Any], caption: str, size: Size) -> str:
    image = io.BytesIO()
    with warnings.catch_warnings():  # the caption shows what the plot's font cannot
        warnings.filterwarnings("ignore", "Glyph .* missing")
        save(draw, image, size, dpi=110)
    source = f"data:image/png;base64,{base64.b64encode(image.getvalue()).decode()}"
    return (
        f'<figure><img alt="{escape(caption)}" src="{source}">{tag("figcaption", caption)}</figure>'
    )


def grid(figures: Iterable[str]) -> str:
    return f'<div class="grid">{"".join(figures)}</div>'


def write_page(path: str | os.PathLike[str], title: str, parts: Iterable[str]) -> None:
    """Whole or not at all: a failure leaves an earlier report as it was."""
    page = (
        '<!doctype html><html lang="en"><head><meta charset="utf-8">'
        '<meta name="viewport" content="width=device-width, initial-scale=1">'
        f"{tag('title', title)}<style>{_STYLE}</style></head><body>\n"
        + "\n".join(parts)
        + "\n</body></html>\n"
    )
    try:
        write_atomically(path, page)
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}; name a file that can be written.") from None
