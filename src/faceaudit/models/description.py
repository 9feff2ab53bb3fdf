"""Read and write the safetensors header that describes a model trained by faceaudit. Imports no torch."""

import json
from pathlib import Path

from safetensors import SafetensorError, safe_open

from faceaudit.errors import UserError
from faceaudit.models.spec import ModelSpec
from faceaudit.settings import Settings

FORMAT = 1
_KEY = "faceaudit"


class Description(Settings):
    """All that is needed to rebuild a trained model, apart from its weights.

    Attributes:
        classes: The outputs of a classifier; None for an embedding model.
        holds_encoder: False if the encoder was frozen, and is loaded again from `spec`.
        metadata: The writer's provenance.
    """

    format: int = FORMAT
    spec: ModelSpec
    classes: tuple[str, ...] | None = None
    frozen: bool = False
    holds_encoder: bool = True
    metadata: dict[str, str]

    def header(self) -> dict[str, str]:
        """Return the safetensors metadata. It has one key, since several are written in a random order."""
        return {_KEY: self.model_dump_json()}


def read_description(path: Path) -> Description | None:
    """Return the description in a file that faceaudit wrote, or None for anyone else's file."""
    if path.suffix != ".safetensors":
        return None
    try:
        with safe_open(path, framework="numpy") as file:
            text = (file.metadata() or {}).get(_KEY)
    except (OSError, SafetensorError) as error:
        raise UserError(f"{path} is missing, truncated or not a safetensors file; fetch or train it again") from error
    if text is None:
        return None
    values = json.loads(text)
    if values["format"] != FORMAT:
        raise UserError(
            f"{path} has format {values['format']}, and this faceaudit reads format {FORMAT}; "
            "use the version that wrote it"
        )
    return Description.model_validate(values)
