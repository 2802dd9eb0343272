"""Draws step times as an SVG. It has a background of its own, so it reads alike on light and dark pages."""

from html import escape

from racing import milliseconds

COLOURS = {
    "Sampan, compiled": "#0b5cad", "Sampan, eager": "#6aa9e4",
    "PyTorch, compiled": "#c2570c", "PyTorch, eager": "#f0b27a",
    "Paddle, compiled": "#59636e", "Paddle, eager": "#b4bcc4",
}  # fmt: skip
STYLE = 'role="img" font-family="Helvetica, Arial, sans-serif" font-size="12" fill="#1f2328"'
MARGIN, TOP, PANEL, LABEL, BAR, LINE = 20, 56, 420, 120, 220, 18


def text(x, y, words, style=""):
    return f'<text x="{x:.0f}" y="{y}" {style}>{escape(words)}</text>'


def panel(left, top, title, times):
    yield text(left, top + 12, title, 'font-weight="bold"')
    for row, (name, time) in enumerate(times.items(), 1):
        y, length = top + row * LINE + 2, BAR * min(times.values()) / time
        yield text(left, y + 11, name)
        yield f'<rect x="{left + LABEL}" y="{y}" width="{length:.1f}" height="{LINE - 4}" fill="{COLOURS[name]}"/>'
        yield text(left + LABEL + length + 6, y + 11, milliseconds(time))


def draw(panels):
    """`panels` gives, by title, the seconds that each contender takes for a step."""
    pitch = (max(map(len, panels.values())) + 2) * LINE
    width, height = 2 * (MARGIN + PANEL), TOP + (len(panels) + 1) // 2 * pitch
    heading = "Training speed, against the fastest in each group: longer is better. The figures are the time of a step."
    parts = [
        f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {width} {height}" width="{width}" {STYLE}>',
        f"<title>{heading}</title>",
        f'<rect width="{width}" height="{height}" rx="8" fill="#ffffff"/>',
        text(MARGIN, 32, heading, 'font-size="15"'),
    ]
    for at, (title, times) in enumerate(panels.items()):
        parts += panel(MARGIN + at % 2 * PANEL, TOP + at // 2 * pitch, title, times)
    return "\n".join([*parts, "</svg>\n"])
