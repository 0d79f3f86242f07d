"""Rules about imports that import-linter's contracts cannot state."""

import ast
import re
import sys
import tomllib
from graphlib import TopologicalSorter
from importlib.metadata import packages_distributions
from pathlib import Path

import pytest
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

ROOT = Path(__file__).parents[1]
PYPROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text())
FOLDERS = PYPROJECT["tool"]["importlinter"]["contracts"][0]["layers"]
SQL_LIBRARY = re.compile(r"(sqlalchemy|sqlite3|psycopg|alembic)\b")
SQL_BUILDERS = ("wheelgate.store.db.schema", "wheelgate.store.db.statements")
SQL_CALLS = {"execute", "exec_driver_sql", "scalar", "scalars"}


@pytest.fixture(scope="module")
def modules():
    def name(path):
        parts = path.relative_to(ROOT).with_suffix("").parts
        return ".".join(("wheelgate", *parts)).removesuffix(".__init__")

    paths = (path for folder in FOLDERS for path in (ROOT / folder).rglob("*.py"))
    return {name(path): ast.parse(path.read_bytes()) for path in paths}


def imports(node):
    """The dotted name of all that is imported when the code runs, inside functions too."""
    if isinstance(node, ast.Import):
        yield from (alias.name for alias in node.names)
    elif isinstance(node, ast.ImportFrom):
        yield from (f"{node.module}.{alias.name}" for alias in node.names)
    elif not (isinstance(node, ast.If) and ast.unparse(node.test) == "TYPE_CHECKING"):
        for child in ast.iter_child_nodes(node):
            yield from imports(child)


def sql_in(tree):
    for name in imports(tree):
        # A connection is passed through to the store's functions, so its type may be named.
        is_library = SQL_LIBRARY.match(name) and name != "sqlalchemy.Connection"
        if is_library or name.startswith(SQL_BUILDERS):
            yield name
    for node in ast.walk(tree):
        if isinstance(node, ast.Attribute) and node.attr in SQL_CALLS:
            yield ast.unparse(node)


def test_sql_is_only_in_the_store(modules):
    found = {name: sql for name, tree in modules.items() if (sql := list(sql_in(tree)))}
    assert "wheelgate.store.tables.journal" in found
    assert {name: sql for name, sql in found.items() if name.split(".")[1] != "store"} == {}


def test_no_modules_import_each_other(modules):
    def module_of(name):
        return name if name in modules else name.rpartition(".")[0]

    graph = {name: set(map(module_of, imports(tree))) for name, tree in modules.items()}
    order = list(TopologicalSorter(graph).static_order())  # Raises CycleError, naming the modules.
    assert order.index("wheelgate.core.errors") < order.index("wheelgate.store.store")


def test_every_imported_library_is_declared(modules):
    project = PYPROJECT["project"]
    extras = project["optional-dependencies"]
    optional = (r for x in extras.keys() - {"test", "lint", "browser"} for r in extras[x])
    declared = {
        canonicalize_name(Requirement(r).name) for r in (*project["dependencies"], *optional)
    }
    imported = {name.partition(".")[0] for tree in modules.values() for name in imports(tree)}
    providers = packages_distributions()
    undeclared = [
        name
        for name in imported - sys.stdlib_module_names - {"wheelgate"}
        if declared.isdisjoint(map(canonicalize_name, providers.get(name, [name])))
    ]
    assert undeclared == []
