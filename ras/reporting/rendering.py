"""Template rendering and cell formatting. A rendered page embeds all its images, styles and scripts."""

import base64
import json
import re
from typing import NamedTuple

import jinja2
import numpy as np
import pandas as pd

from ras.config.cohort_definition import PLACEHOLDER


class Section(NamedTuple):
    """A titled paragraph of a report, with optional content below it."""

    title: str
    text: str
    table: pd.DataFrame | None = None
    figure: str | None = None  # a key of the report's images
    listings: dict[str, str] | None = None  # preformatted texts, by title


def render_template(template: str, **values: object) -> str:
    """Render a file of ras/reporting/templates; HTML templates escape `values`."""
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("ras.reporting", "templates"),
        autoescape=jinja2.select_autoescape(["html"]),
        undefined=jinja2.StrictUndefined,
    )
    environment.filters.update(
        cell=format_cell,
        markdown=_escape_markdown,
        yaml=_format_yaml_scalar,
        base64=lambda image: base64.b64encode(image).decode(),
    )
    return environment.get_template(template).render(values)


def format_cell(value: object) -> str:
    """Format a float with 3 significant digits, or at least 4 from 1 upwards. None and NaN are empty."""
    if not isinstance(value, float | np.floating):
        return "" if value is None else str(value)
    if np.isnan(number := float(value)):
        return ""
    digits = max(4, len(f"{abs(number):.0f}")) if abs(number) >= 1 else 3
    return np.format_float_positional(number, precision=digits, fractional=False, trim="-")


def _escape_markdown(value: object) -> str:
    """Escape the characters with which a user-supplied name could start a link, tag or table cell."""
    return re.sub(r"[\\|<\[`]", r"\\\g<0>", " ".join(format_cell(value).split()))


def _format_yaml_scalar(value: str | float | None) -> str:
    """Quote `value` where YAML requires it. None becomes the placeholder that the user replaces."""
    if isinstance(value, float):
        return f"{value:g}"
    text = PLACEHOLDER if value is None else value
    return text if re.fullmatch(r"(?!null$)[A-Za-z][\w./]*", text) else json.dumps(text, ensure_ascii=False)


def escape_formulas(names: pd.Series) -> pd.Series:
    """Prefix an apostrophe to each name that a spreadsheet would evaluate as a formula."""
    return names.str.replace(r"^(?=[=+\-@\s])", "'", regex=True)
