"""The ratios as an SVG bar chart, in colours that read on light and dark pages."""

import math
from html import escape

from benchmarks.verdicts import Verdict

_WIDTH, _LEFT, _RIGHT, _TOP, _STEP = 900, 300, 700, 44, 26
_INK, _MET, _MISSED = "#768390", "#2f81f7", "#db6d28"


def _text(x: float, y: float, text: str, anchor: str = "start") -> str:
    return f'<text x="{x:.0f}" y="{y:.0f}" text-anchor="{anchor}">{escape(text)}</text>'


def draw(title: str, verdicts: list[Verdict]) -> str:
    verdicts = [verdict for verdict in verdicts if verdict.ratio and verdict.row.target]
    powers = [math.log2(verdict.ratio) for verdict in verdicts]
    low, high = math.floor(min([-1, *powers])), math.ceil(max([4, *powers]))
    bottom = _TOP + _STEP * len(verdicts)

    def x(ratio: float) -> float:
        return round(_LEFT + (math.log2(ratio) - low) / (high - low) * (_RIGHT - _LEFT), 1)

    parts = [_text(_WIDTH / 2, 20, f"{title} (log scale; a tick marks the target)", "middle")]
    for ratio in (2.0**power for power in range(low, high + 1)):
        line = f'd="M{x(ratio)} {_TOP - 6}V{bottom}" opacity="{1 if ratio == 1 else 0.25}"'
        parts += [
            f'<path {line} stroke="{_INK}"/>',
            _text(x(ratio), bottom + 16, f"{ratio:g}", "middle"),
        ]
    for place, verdict in enumerate(verdicts):
        y = _TOP + _STEP * place
        start, end = sorted((x(1), x(verdict.ratio)))
        is_met = verdict.outcome.startswith("met")
        parts += [
            _text(_LEFT - 12, y + 13, verdict.row.title, "end"),
            f'<rect x="{start}" y="{y + 2}" width="{max(end - start, 1):.1f}" height="14" '
            f'fill="{_MET if is_met else _MISSED}"/>',
            f'<path d="M{x(verdict.row.target)} {y - 2}v22" stroke="{_INK}" stroke-width="3"/>',
            _text(_RIGHT + 10, y + 13, verdict.comparison + ("" if is_met else ", not met")),
        ]
    opening = (
        f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {_WIDTH} {bottom + 26}" role="img" '
        f'font-family="sans-serif" font-size="12" fill="{_INK}"><title>{escape(title)}</title>'
    )
    return "\n".join([opening, *parts, "</svg>\n"])
