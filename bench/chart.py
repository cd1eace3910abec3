"""Draws speed-ups as an SVG bar chart."""

from html import escape
from pathlib import Path

COLOURS = ["#9ecae1", "#2171b5"]
LEFT, UNIT, BAR = 210, 190, 11


def save_chart(path: Path, title: str, series: dict[str, dict[str, float]]) -> None:
    """`series` has each bar's length, by its series and then its row."""
    rows = list(next(iter(series.values())))
    pitch = BAR * (len(series) + 1)
    bottom = 50 + pitch * len(rows)
    longest = max(max(values.values()) for values in series.values())
    parts = [f'<text x="10" y="18" font-weight="bold">{escape(title)}</text>']
    for i, (label, values) in enumerate(series.items()):
        fill = f'fill="{COLOURS[i]}"'
        parts.append(
            f'<rect x="{LEFT + 90 * i}" y="28" width="10" height="10" {fill}/>'
        )
        parts.append(f'<text x="{LEFT + 90 * i + 14}" y="37">{escape(label)}</text>')
        for j, value in enumerate(values.values()):
            y, width = 50 + j * pitch + i * BAR, round(value * UNIT)
            parts.append(
                f'<rect x="{LEFT}" y="{y}" width="{width}" height="10" {fill}/>'
            )
            parts.append(f'<text x="{LEFT + width + 4}" y="{y + 9}">{value:.2f}</text>')
    for j, name in enumerate(rows):
        place = f'x="{LEFT - 8}" y="{65 + j * pitch}" text-anchor="end"'
        parts.append(f"<text {place}>{escape(name)}</text>")
    parts.append(f'<path d="M{LEFT + UNIT} 44V{bottom - 5}" stroke="#d94801"/>')
    size = f'width="{LEFT + round(longest * UNIT) + 50}" height="{bottom}"'
    style = 'font-family="sans-serif" font-size="11" style="background:white"'
    head = f'<svg xmlns="http://www.w3.org/2000/svg" {size} {style}>'
    path.write_text("\n".join([head, *parts, "</svg>\n"]))
