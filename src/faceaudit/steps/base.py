"""Define what a step is. Planning imports every step, so they import pandas and torch inside their methods."""

from __future__ import annotations

import hashlib
import json
import re
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, ClassVar, Self

from faceaudit.data.fetch.sources import hide_cache_folder
from faceaudit.settings import Settings, canonical

if TYPE_CHECKING:
    from faceaudit.steps.job import Job

PACKAGE = Path(__file__).parents[1]


class Step(Settings):
    """The work of one job. Its version, its fields and its input files are all that decides the result.

    Attributes:
        version: Goes up when an earlier result would be wrong or mean something else; never for speed or rounding.
        sources: Patterns of faceaudit's files whose every change reruns the step. Only steps that are quick have any.
        server: Which server may fork the job.
        of: Returns the step for a plan and a rule's wildcards.
    """

    version: ClassVar[int] = 1
    sources: ClassVar[tuple[str, ...]] = ()
    server: ClassVar[str] = "tables"
    of: ClassVar[Callable[..., Self]]

    def run(self, job: Job) -> None:
        """Write the job's outputs."""
        raise NotImplementedError

    @classmethod
    def name(cls) -> str:
        """Return the class's name in snake case, which is how jobs and provenance call the step."""
        return re.sub(r"(?<=.)(?=[A-Z])", "_", cls.__name__).lower()

    def code(self) -> str:
        """Return the version, followed by a digest of the sources if the step has any."""
        return version_with_sources(self.version, *self.sources)

    def as_json(self, code: str | None = None) -> str:
        """Return the text that Snakemake watches. It is one value, since Snakemake compares parameters as a set."""
        step = {"name": self.name(), "code": code or self.code(), "settings": canonical(self)}
        return hide_cache_folder(json.dumps(step, sort_keys=True, ensure_ascii=False))


@cache
def version_with_sources(version: int | str, *patterns: str) -> str:
    """Return a version, followed by a digest of the files in faceaudit that match any of the patterns."""
    files = sorted(file for pattern in patterns for file in PACKAGE.glob(pattern))
    digest = hashlib.sha256(b"".join(file.read_bytes() for file in files)).hexdigest()[:8]
    return f"{version}+{digest}" if files else str(version)


def source_of(module: str) -> str:
    """Return the file of one of faceaudit's modules, as a pattern for `sources`."""
    return f"{module.removeprefix('faceaudit.').replace('.', '/')}.py"
