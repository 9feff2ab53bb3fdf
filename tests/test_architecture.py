"""The shape of the package, as docs/architecture.md describes it."""

import ast
import re
from collections import Counter
from graphlib import TopologicalSorter
from pathlib import Path

import faceaudit

PACKAGE = Path(faceaudit.__file__).parent
MODULES = {
    ".".join(file.relative_to(PACKAGE.parent).with_suffix("").parts).removesuffix(".__init__"): file
    for file in PACKAGE.rglob("*.py")
}


def imports(module):
    """The modules of faceaudit that one imports anywhere, inside functions and for type checking too."""
    nodes = [node for node in ast.walk(ast.parse(MODULES[module].read_bytes())) if isinstance(node, ast.ImportFrom)]
    named = [(f"{node.module}.{alias.name}", node.module) for node in nodes for alias in node.names]
    return {inner if inner in MODULES else outer for inner, outer in named} & set(MODULES) - {module}


def test_neither_modules_nor_top_folders_import_each_other_in_a_circle():
    graph, folders = {module: imports(module) for module in MODULES}, {}
    for module, used in graph.items():
        if "." in module:
            folders.setdefault(module.split(".")[1], set()).update(name.split(".")[1] for name in used if "." in name)
    assert len(list(TopologicalSorter(graph).static_order())) == len(MODULES)
    order = list(TopologicalSorter({name: used - {name} for name, used in folders.items()}).static_order())
    assert order.index("metrics") < order.index("audits") < order.index("steps") < order.index("driver")


def test_no_folder_holds_more_than_15_modules():
    assert max(Counter(file.parent for file in MODULES.values() if file.stem != "__init__").values()) <= 15


def test_one_module_knows_snakemakes_internals():
    pattern = re.compile(
        r"\b_?workflow\.(dag|persistence|scheduler|\w+_settings)|import snakemake|from snakemake(?!\.cli)"
    )
    assert [name for name, file in MODULES.items() if pattern.search(file.read_text())] == [
        "faceaudit.driver.internals"
    ]
