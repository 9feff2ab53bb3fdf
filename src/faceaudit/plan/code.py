"""A digest of the code that a job runs, so that it reruns when that code changes, and only then."""

import ast
import hashlib
from functools import cache
from pathlib import Path

_PACKAGE = Path(__file__).parents[1]
# Every job imports these, but a new entry in them must not retrain every model.
_DECLARATIONS = {"faceaudit.schemas", "faceaudit.data.fetch.sources"}


def code_digest(*modules: str) -> str:
    """Hash some modules and all of faceaudit that they import. Comments and docstrings do not count."""
    digests: dict[Path, str] = {}
    waiting = [file for module in modules for file in _files(module)]
    while waiting:
        file = waiting.pop()
        if file not in digests:
            digests[file], named = _read(file)
            waiting += named
    return hashlib.sha256("".join(sorted(digests.values())).encode()).hexdigest()[:16]


def _files(module: str) -> list[Path]:
    """A module's file, if it is faceaudit's and can change a result."""
    top, *parts = module.split(".")
    path = _PACKAGE.joinpath(*parts)
    file = path / "__init__.py" if path.is_dir() else path.with_suffix(".py")
    return [file] if top == "faceaudit" and module not in _DECLARATIONS and file.is_file() else []


@cache
def _read(file: Path) -> tuple[str, list[Path]]:
    tree = ast.parse(file.read_bytes())
    named: list[Path] = []
    for node in ast.walk(tree):
        if isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant):
            node.value.value = None
        elif isinstance(node, ast.Import):
            named += [file for alias in node.names for file in _files(alias.name)]
        elif isinstance(node, ast.ImportFrom):
            for alias in node.names:
                named += _files(f"{node.module}.{alias.name}") or _files(node.module or "")
    return hashlib.sha256(ast.dump(tree).encode()).hexdigest(), named
