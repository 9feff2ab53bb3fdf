"""Ask a library once what its model carries, in another process, and keep the answer. Imports no torch."""

import hashlib
import json
import subprocess
import sys
from contextlib import suppress
from functools import cache
from importlib.metadata import version
from pathlib import Path
from typing import Any

from faceaudit.data.fetch.sources import cache_folder
from faceaudit.errors import UserError
from faceaudit.files import atomic
from faceaudit.settings import Settings

LIBRARIES = ("timm", "torchvision", "transformers")
_FORMAT = 1


class Carried(Settings):
    """What a model brings with it.

    Attributes:
        preprocessing: Fields of `Preprocessing`; none if they cannot reproduce the library's own.
        classes: The names of its outputs.
        options: What pins its weights to these facts.
    """

    preprocessing: dict[str, Any]
    classes: tuple[str, ...] | None = None
    options: dict[str, Any] | None = None


def library_of(architecture: str) -> str | None:
    """Return the library that builds an architecture, if one does."""
    return library if (library := architecture.partition(":")[0]) in LIBRARIES else None


def carried_by(architecture: str, weights: str | None, options: dict[str, Any]) -> Carried:
    """Return what a library's model carries, by its name or, for transformers, its folder."""
    library, _, name = architecture.partition(":")
    folder = None if name else Path(weights or "").absolute()
    if folder and not (folder / "config.json").is_file():
        raise UserError(f"{weights} has no config.json; give a folder that transformers' save_pretrained wrote")
    files = [file.read_text(errors="replace") for file in sorted(folder.glob("*config.json"))] if folder else []
    question = library, name or str(folder), str(options.get("revision", ""))
    return _answer(question, json.dumps([_FORMAT, question, version(library), files]))


@cache
def _answer(question: tuple[str, ...], key: str) -> Carried:
    note = cache_folder() / f"carried/{hashlib.sha256(key.encode()).hexdigest()[:24]}.json"
    if note.exists():
        return Carried.model_validate_json(note.read_bytes())
    command = [sys.executable, "-P", "-m", "faceaudit.models.libraries", *question]
    asked = subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, text=True)
    if asked.returncode:
        raise UserError(asked.stderr.strip().rpartition("\n")[2] or f"{question[0]} crashed on {question[1]}")
    answer = asked.stdout.splitlines()[-1]
    with suppress(OSError), atomic(note) as scratch:
        scratch.write_text(answer)
    return Carried.model_validate_json(answer)
