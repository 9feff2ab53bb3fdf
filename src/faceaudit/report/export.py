"""Finished tables as CSV and LaTeX, in which a user's text stays text."""

import re
import textwrap
from itertools import groupby

import pandas as pd

_FORMULA = re.compile(r"^(?=[=+\-@\t\r])")
_PAGE_ROWS = 48
_LATEX = {
    **{character: f"\\{character}" for character in "&%$#_{}"},
    **{"~": r"\textasciitilde{}", "^": r"\textasciicircum{}", "\\": r"\textbackslash{}", "\n": " ", "\r": " "},
    **{"<": r"\textless{}", ">": r"\textgreater{}", "|": r"\textbar{}", "[": "{[}", "*": "{*}"},
}


def as_csv(table: pd.DataFrame) -> str:
    """Text that a spreadsheet would run as a formula gets a leading apostrophe. Parquet keeps it as it was."""

    def defused(value: object) -> object:
        return _FORMULA.sub("'", value) if isinstance(value, str) else value

    texts = {name: table[name].map(defused) for name in table if not pd.api.types.is_numeric_dtype(table[name])}
    return table.assign(**texts).rename(columns=defused).to_csv(index=False, lineterminator="\n")


def cell(value: object) -> str:
    """Return a value as it is printed."""
    if pd.isna(value):
        return "\N{EN DASH}"
    return f"{value:.2f}" if isinstance(value, float) else str(value)


def as_latex(table: pd.DataFrame, title: str) -> str:
    """Return a table for the booktabs package, in as many floats as it needs pages."""

    def escaped(value: object) -> str:
        return cell(value).translate(str.maketrans(_LATEX)).replace("\N{EN DASH}", "--")

    def heading(name: str, side: str) -> str:
        words = r"\\".join(map(escaped, parts := textwrap.wrap(name, 9, break_long_words=False)))
        return rf"\shortstack[{side}]{{{words}}}" if len(parts) > 1 else words

    sides = "".join("r" if pd.api.types.is_numeric_dtype(table[name]) else "l" for name in table)
    rows, lines = table.astype(object).to_numpy().tolist(), []
    for start in range(0, max(len(rows), 1), _PAGE_ROWS):
        page = rows[start : start + _PAGE_ROWS]
        blocks = [list(block) for _, block in groupby(page, lambda row: cell(row[0]))]
        lines += [r"\begin{table}", r"\centering\footnotesize\setlength{\tabcolsep}{3pt}"]
        lines += [r"\addtocounter{table}{-1}\caption{Continued.}" if start else rf"\caption{{{escaped(title)}}}"]
        lines += [rf"\makebox[\linewidth]{{\begin{{tabular}}{{{sides}}}"]  # A wide table stays centred.
        lines += [r"\toprule", " & ".join(map(heading, table, sides)) + r" \\"]
        for number, block in enumerate(blocks):
            lines += [r"\addlinespace[2pt]" if number else r"\midrule"]
            lines += [" & ".join(map(escaped, row)) + r" \\" for row in block]
        lines += [r"\bottomrule", r"\end{tabular}}", r"\end{table}"]
    return "\n".join([*lines, ""])
