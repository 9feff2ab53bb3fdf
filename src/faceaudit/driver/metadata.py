"""Notice the two changes that Snakemake cannot: any, once its records are lost, and an edit of the training code."""

import ast
import hashlib
import json
import uuid
from collections.abc import Iterator
from functools import cache, cached_property
from importlib.metadata import version
from typing import Any

from faceaudit.config import AUDITS, CIRCUMSTANCES
from faceaudit.data.readers import READERS
from faceaudit.driver.internals import FOLDER
from faceaudit.errors import UserError
from faceaudit.files import atomic
from faceaudit.plan.plan import Plan
from faceaudit.settings import canonical
from faceaudit.steps.base import PACKAGE
from faceaudit.steps.registry import STEPS

_TRAINING_CODE = ("training/*.py", "models/architectures/*.py")
EDITED = (
    "The training code has been edited since the models were trained, and its version is the same. To train them "
    "again, add --forcerun train_verifier train_classifiers. If the edit changes no result, run with --touch."
)


class MetadataGuard:
    """What an output folder remembers of its last run, in `work/witness.json`.

    The results and `.snakemake/` share a token. Without it, stale results could not be detected.
    """

    def __init__(self, plan: Plan) -> None:
        self.plan, self.file = plan, plan.layout.work / "witness.json"
        self.last: dict[str, Any] = json.loads(self.file.read_bytes()) if self.file.exists() else {}

    @property
    def predates_versions(self) -> bool:
        """Whether the last run was by a release whose steps had no versions."""
        return bool(self.last) and "release" not in self.last

    @cached_property
    def edited(self) -> bool:
        """Whether trained models exist whose code has changed, with neither a new release nor a new version."""
        trained = self._trains and any(self.plan.layout.work.glob("curves/**/*.parquet"))
        return trained and self._known_code is not None and self._known_code != _training_digest()

    def check(self, stamps: dict[str, Any]) -> None:
        """Stop if the study has changed and Snakemake's records are gone."""
        if self._orphaned and self.last["digest"] != self._digest(stamps):
            raise UserError(
                f"The study, its inputs or faceaudit have changed since {self.plan.layout.output} was made, and "
                ".snakemake/, which tells what that affects, is gone. Restore it, choose another output folder, or add "
                "--forceall."
            )

    def save(self, stamps: dict[str, Any], *, afresh: bool) -> None:
        """Remember this run. Results without records keep their last state, unless all are made `afresh`."""
        if not self._orphaned or afresh:
            token = self.last.get("token", f"faceaudit-{uuid.uuid4().hex}")
            (FOLDER / token).touch()
            training = _training_digest() if self._trains and not self.edited else self._known_code
            self._write(token=token, digest=self._digest(stamps), release=_release(), training=training)

    def accept_edits(self) -> None:
        """Take the trained models for the result of the training code as it is now."""
        if self.edited:
            self._write(training=_training_digest())
            self.edited = False

    @property
    def _trains(self) -> bool:
        return any(map(self.plan.trained, self.plan.networks))

    @property
    def _known_code(self) -> str | None:
        """The digest of the code that trained the models, if that was this release with these versions."""
        return self.last["training"] if self.last.get("release") == _release() else None

    @property
    def _orphaned(self) -> bool:
        return bool(self.last) and not (FOLDER / self.last["token"]).exists()

    def _digest(self, stamps: dict[str, Any]) -> str:
        study = {key: value for key, value in canonical(self.plan.study).items() if key not in CIRCUMSTANCES}
        versions = {name: each.version for name, each in (STEPS | AUDITS).items()} | READERS
        raised = {name: number for name, number in versions.items() if number > 1}
        return hashlib.sha256(json.dumps([study, stamps, raised]).encode()).hexdigest()

    def _write(self, **values: Any) -> None:
        self.last |= values
        with atomic(self.file) as scratch:
            scratch.write_text(json.dumps(self.last))


def _release() -> list[Any]:
    return [version("faceaudit"), STEPS["train_verifier"].version, STEPS["train_classifiers"].version]


@cache
def _training_digest() -> str:
    """Return a digest of the training code that ignores comments, messages and the version of Python."""
    files = sorted(file for pattern in _TRAINING_CODE for file in PACKAGE.glob(pattern))
    return hashlib.sha256(
        " ".join(word for file in files for word in _words(ast.parse(file.read_bytes()))).encode()
    ).hexdigest()


def _words(node: ast.AST) -> Iterator[str]:
    prose = isinstance(node, ast.Constant) and isinstance(node.value, str) and " " in node.value
    if not (prose or isinstance(node, ast.JoinedStr)):
        yield type(node).__name__
        yield from (str(value) for _, value in ast.iter_fields(node) if isinstance(value, str | int | float))
        for child in ast.iter_child_nodes(node):
            yield from _words(child)
