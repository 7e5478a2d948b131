"""How numbers, frames and figures stand in the page. What does not exist is a dash."""

import base64
import io
import re
import warnings
from collections.abc import Callable
from typing import Any

import pandas as pd
from matplotlib import rc_context
from matplotlib.figure import Figure

from ..errors import some
from ..store import describe_groups, encode_value, without_credentials
from ..tables import duration, score_text, share_text

_FONTS = "system-ui, -apple-system, 'Segoe UI', Roboto, 'Helvetica Neue', Arial, sans-serif"


def picture(figure: Figure) -> dict[str, Any]:
    """An SVG for an <img>, where nothing in it can run. Its text is set by the browser, in any script."""
    buffer = io.StringIO()
    with rc_context({"svg.fonttype": "none", "svg.hashsalt": "trueshift"}), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")
        figure.savefig(buffer, format="svg", dpi=150, metadata={"Date": None, "Creator": None})
    svg = re.sub(r'(<text [^>]*?font-family: )[^;"]*', rf"\g<1>{_FONTS}", buffer.getvalue())
    data = base64.b64encode(svg[svg.index("<svg") :].encode()).decode()
    return {"source": f"data:image/svg+xml;base64,{data}", "width": round(figure.get_figwidth() * 120)}


def _or_dash(spell: Callable[[Any], str]) -> Callable[[Any], str]:
    return lambda value: "–" if pd.isna(value) else spell(value).replace("-", "−")


def _css_text(text: object) -> str:
    """As a string in a style, where a user's name must stay text too."""
    return "'" + re.sub(r"[^\w ,.%]", lambda found: f"\\{ord(found[0]):06x} ", str(text)) + "'"


def _p(value: float) -> str:
    return "< 1e-99" if value < 1e-99 else f"{value:.1e}" if value < 0.001 else f"{value:.3f}"


def _setting(value: Any) -> str:
    text = without_credentials(value if isinstance(value, str) else encode_value(value))
    return text if len(text) <= 300 else f"{text[:300]}…"


FILTERS: dict[str, Callable[..., Any]] = {
    "score": _or_dash(score_text),
    "signed": _or_dash(lambda value: f"{value:+.3f}" if round(value, 3) else "0.000"),
    "rho": _or_dash(lambda value: f"{round(value, 2) + 0:.2f}"),
    "factor": _or_dash(lambda value: f"{value:.2f}×"),
    "whole": _or_dash(lambda value: f"{value:,.0f}"),
    "percent": _or_dash(share_text),
    "duration": _or_dash(duration),
    "p": _or_dash(_p),
    "known": lambda value: bool(pd.notna(value)),
    "rows": lambda frame: frame.to_dict("records"),
    "counted": lambda n, noun: f"{n:,} {noun}{'' if n == 1 else 'es' if noun.endswith('s') else 's'}",
    "groups": describe_groups,
    "setting": _setting,
    "some": some,
    "picture": picture,
    "css_text": _css_text,
}
