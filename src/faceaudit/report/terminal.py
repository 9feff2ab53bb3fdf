"""Print a summary in the terminal. This imports nothing that is slow to load."""

import json
import re
import shutil
import sys
import textwrap
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import click

_CONTROL = re.compile(r"[\x00-\x1f\x7f-\x9f]")


def announce(file: Path) -> dict[str, Any]:
    """Print the findings in a summary's file to standard error, and return the summary."""
    summary = json.loads(file.read_bytes())
    click.echo(as_text(summary, wrap=sys.stderr.isatty()), err=True)
    return summary


def as_text(summary: Mapping[str, Any], *, wrap: bool) -> str:
    """Return what the report's first screen says. A user's text cannot steer the terminal."""
    lines = [("", summary[key]) for key in ("caveat", "headline", "tally") if summary[key]]
    margin = 2 + max(len(row["heading"]) for row in summary["brief"])
    for row in summary["brief"]:
        for place, line in enumerate(row["lines"]):
            verdict = f"[{line['verdict']}] " if line["verdict"] else ""
            lines.append((("" if place else row["heading"]).ljust(margin), verdict + line["text"]))
    width = max(60, shutil.get_terminal_size().columns) if wrap else 10**6
    whole: dict[str, Any] = {"break_long_words": False, "break_on_hyphens": False}
    return "\n".join(
        textwrap.fill(_CONTROL.sub(" ", text), width, initial_indent=head, subsequent_indent=" " * len(head), **whole)
        for head, text in lines
    )
