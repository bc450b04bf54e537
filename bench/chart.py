"""Draws ratios as bars."""

from html import escape

ROW, LEFT, WIDTH = 26, 140, 400


def draw(title: str, ratios: dict[str, float]) -> str:
    unit = WIDTH / max(1.0, *ratios.values())
    bottom = ROW * (len(ratios) + 1.5)
    parts = [f'<text x="10" y="22" font-weight="bold">{escape(title)}</text>']
    for row, name in enumerate(sorted(ratios, key=ratios.__getitem__)):
        top, length = ROW * (row + 1.5), ratios[name] * unit
        parts += [
            f'<text x="{LEFT - 8}" y="{top + 14}" text-anchor="end">{escape(name)}</text>',
            f'<rect x="{LEFT}" y="{top}" width="{length:.0f}" height="18" fill="#4c86c6"/>',
            f'<text x="{LEFT + length + 6:.0f}" y="{top + 14}">{ratios[name]:.1f}x</text>',
        ]
    peer = f"{LEFT + unit:.0f}"
    parts += [
        f'<path d="M{peer} {ROW * 1.3:.0f}V{bottom}" stroke="#222" stroke-dasharray="3"/>',
        f'<text x="{peer}" y="{bottom + 14}" text-anchor="middle">the peer</text>',
    ]
    size = f'width="{LEFT + WIDTH + 60}" height="{bottom + ROW}"'
    font = 'font-family="sans-serif" font-size="13"'
    return "\n".join(
        [
            f'<svg xmlns="http://www.w3.org/2000/svg" {size} {font}>',
            f'<rect {size} fill="#fff"/>',
            *parts,
            "</svg>\n",
        ]
    )
