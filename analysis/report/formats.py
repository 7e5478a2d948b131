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
from ..tables import duration

_FONTS = "system-ui, -apple-system, 'Segoe UI', Roboto, 'Helvetica Neue', Arial, sans-serif"


def picture(figure: Figure) -> dict[str, Any]:
    """An SVG for an <img>, where nothing in it can run. Its text is set by the browser, in any script."""
    buffer = io.StringIO()
    with rc_context({"svg.fonttype": "none", "svg.hashsalt": "trueshift"}), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")
        figure.savefig(buffer, format="svg", dpi=150, metadata={"Date": None, "Creator": None})
    svg = re.sub(r'(<text [^>]*?font-family: )[^;"]*', rf"\g<1>{_FONTS}", buffer.getvalue())
    data = base64.b64encode(svg[svg.index("<svg") :].encode()).decode()
    return {"source": f"data:image/svg+xml;base64,{data}", "width": round(figure.get_figwidth() * 100)}


def _or_dash(spell: Callable[[Any], str]) -> Callable[[Any], str]:
    return lambda value: "–" if pd.isna(value) else spell(value).replace("-", "−")


def _percent(share: float) -> str:
    """An overlap of 0.9986 is not 100%, nor is a rare class 0%."""
    return f"{share:.2%}" if 0.99 < share < 0.99995 or 0 < share < 0.01 else f"{share:.0%}"


def _p(value: float) -> str:
    return "< 1e-99" if value < 1e-99 else f"{value:.1e}" if value < 0.001 else f"{value:.3f}"


def _setting(value: Any) -> str:
    text = without_credentials(value if isinstance(value, str) else encode_value(value))
    return text if len(text) <= 300 else f"{text[:300]}…"


FILTERS: dict[str, Callable[..., Any]] = {
    "score": _or_dash(lambda value: f"{round(value, 3) + 0:.3f}"),
    "signed": _or_dash(lambda value: f"{value:+.3f}" if round(value, 3) else "0.000"),
    "rho": _or_dash(lambda value: f"{round(value, 2) + 0:.2f}"),
    "factor": _or_dash(lambda value: f"{value:.2f}×"),
    "whole": _or_dash(lambda value: f"{value:,.0f}"),
    "percent": _or_dash(_percent),
    "duration": _or_dash(duration),
    "p": _or_dash(_p),
    "known": lambda value: bool(pd.notna(value)),
    "rows": lambda frame: frame.to_dict("records"),
    "counted": lambda n, noun: f"{n:,} {noun}{'' if n == 1 else 'es' if noun.endswith('s') else 's'}",
    "groups": describe_groups,
    "setting": _setting,
    "some": some,
    "picture": picture,
}
