"""A picture is boxes and labels. We write it as SVG, and Matplotlib writes the other formats."""

from html import escape
from io import BytesIO
from typing import NamedTuple

from samebits.ir import extras

FONT_SIZE = 12
# Of a character in the usual monospaced fonts.
LETTER_WIDTH = 0.61 * FONT_SIZE
_INK = "#1f2328"
_PIXELS_AN_INCH, _POINTS_AN_INCH = 96, 72


class Box(NamedTuple):
    x: float
    y: float
    width: float
    height: float
    colour: str


class Label(NamedTuple):
    """`y` is the baseline. `x` is its left end, or if it is `right`, its right end."""

    x: float
    y: float
    text: str
    right: bool = False
    bold: bool = False


class Picture(NamedTuple):
    """In pixels, from the top left corner."""

    width: int
    height: int
    boxes: list[Box]
    labels: list[Label]


def as_svg(picture: Picture) -> str:
    width, height, boxes, labels = picture
    lines = [
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{width}" height="{height}" '
        f'viewBox="0 0 {width} {height}" font-family="monospace" font-size="{FONT_SIZE}" '
        f'fill="{_INK}" xml:space="preserve">',
        # A notebook's own background may be dark.
        f'<rect width="{width}" height="{height}" fill="white"/>',
    ]
    lines += [
        f'<rect x="{x:g}" y="{y:g}" width="{across:g}" height="{down:g}" fill="{colour}"/>'
        for x, y, across, down, colour in boxes
    ]
    for x, y, text, right, bold in labels:
        style = ' text-anchor="end"' * right + ' font-weight="bold"' * bold
        lines.append(f'<text x="{x:g}" y="{y:g}"{style}>{escape(text)}</text>')
    return "\n".join([*lines, "</svg>", ""])


def by_matplotlib(picture: Picture, format: str) -> bytes:
    figures = extras.require("matplotlib.figure", "plots", "Matplotlib")
    patches = extras.require("matplotlib.patches", "plots", "Matplotlib")
    width, height, boxes, labels = picture
    figure = figures.Figure(figsize=(width / _PIXELS_AN_INCH, height / _PIXELS_AN_INCH))
    axes = figure.add_axes((0, 0, 1, 1), xlim=(0, width), ylim=(height, 0))
    axes.set_axis_off()
    for x, y, across, down, colour in boxes:
        axes.add_patch(patches.Rectangle((x, y), across, down, facecolor=colour, linewidth=0))
    size = FONT_SIZE * _POINTS_AN_INCH / _PIXELS_AN_INCH
    font = {"family": "monospace", "size": size, "color": _INK, "parse_math": False}
    for x, y, text, right, bold in labels:
        style = {"ha": "right" if right else "left", "weight": "bold" if bold else "normal"}
        axes.text(x, y, text, usetex=False, **font, **style)
    output = BytesIO()
    figure.savefig(output, format=format, dpi=2 * _PIXELS_AN_INCH, facecolor="white")
    return output.getvalue()
