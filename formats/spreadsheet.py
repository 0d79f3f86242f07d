"""CSV that is safe to open in a spreadsheet."""

import csv
import io
from collections.abc import Iterable


def _cell(value: object) -> object:
    """Text that a spreadsheet would run as a formula gets an apostrophe in front."""
    is_formula = isinstance(value, str) and value.lstrip().startswith(("=", "+", "-", "@"))
    return f"'{value}" if is_formula else value


def csv_text(rows: Iterable[Iterable[object]]) -> str:
    text = io.StringIO()
    # All text is quoted, or a spreadsheet that splits at semicolons could find a formula inside.
    csv.writer(text, quoting=csv.QUOTE_NONNUMERIC).writerows(map(_cell, row) for row in rows)
    return text.getvalue()
