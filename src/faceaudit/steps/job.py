"""Hand a step its files, and record how its outputs were made."""

import hashlib
import json
import sys
from dataclasses import dataclass, field
from functools import cached_property
from importlib.metadata import version
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from faceaudit import storage
from faceaudit.files import content_hash

_LIBRARIES = ("numpy", "pandas", "pyarrow", "cv2", "PIL", "torch", "openvino", "onnxruntime", "timm", "transformers")


@dataclass
class Job:
    """One run of a rule.

    Attributes:
        name, code, settings: The step, as it stands in the provenance.
        device, threads, gpus, mirrors: How the job runs. They do not decide its result.
        folder: The job's own folder, which survives a kill and is removed when the job succeeds.
        facts: What the job learns about its own result, such as the precision; it joins the provenance.
    """

    name: str
    code: str
    settings: dict[str, Any]
    inputs: dict[str, list[Path]]
    outputs: dict[str, list[Path]]
    folder: Path
    device: str = "cpu"
    threads: int = 1
    gpus: int = 0
    mirrors: dict[str, str] = field(default_factory=dict)
    facts: dict[str, Any] = field(default_factory=dict)

    def read(self, name: str, index: int = 0) -> pd.DataFrame:
        """Return one of the input tables."""
        return storage.read(self.inputs[name][index])

    def read_all(self, name: str) -> pd.DataFrame:
        """Return the input tables of one name as one frame."""
        return storage.read_all(self.inputs[name])

    def facts_of(self, name: str, index: int = 0) -> dict[str, Any]:
        """Return the provenance of one of the input tables."""
        return storage.read_provenance(self.inputs[name][index])

    def store(self, index: int = 0) -> np.ndarray:
        """Return a data set's crops, mapped into memory."""
        return np.load(self.inputs["store"][index], mmap_mode="r")

    def usable(self, index: int = 0) -> np.ndarray:
        """Return which faces have a crop."""
        return (self.read("crops", index)["status"] == "ok").to_numpy(copy=True)

    def output(self, name: str, index: int = 0) -> Path:
        """Return the path of one of the outputs."""
        return self.outputs[name][index]

    def write(self, name: str, frame: pd.DataFrame, index: int = 0, kind: str | None = None) -> None:
        """Write an output table, which is by default of the kind that has its name."""
        storage.write(self.output(name, index), frame, kind or name, self.provenance)

    @property
    def provenance(self) -> dict[str, Any]:
        versions = {name: str(sys.modules[name].__version__) for name in _LIBRARIES if sys.modules.get(name)}
        return {**self.causes, "versions": {"faceaudit": version("faceaudit"), **versions}, **self.facts}

    @cached_property
    def causes(self) -> dict[str, Any]:
        """All that decides the result. A crop store is not hashed, since its table records what made it."""
        hashes = {
            str(file): content_hash(file) for name in self.inputs if name != "store" for file in self.inputs[name]
        }
        return {"job": self.name, "code": self.code, "settings": self.settings, "inputs": hashes}

    @property
    def state(self) -> Path:
        """Where the job saves its progress. Other settings, versions or inputs get another place."""
        digest = hashlib.sha256(json.dumps(self.causes, sort_keys=True).encode()).hexdigest()
        return self.folder / f"progress-{digest[:16]}"
