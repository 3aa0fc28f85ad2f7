"""The layers of the package, as the table in docs/architecture.md gives them."""

import ast
import re
from importlib.util import resolve_name
from pathlib import Path

import pytest

import skrobust

PACKAGE = Path(skrobust.__file__).parent
TABLE_ROWS = re.findall(
    r"^\| (`.*?) \|", (Path(__file__).parents[1] / "docs/architecture.md").read_text("utf-8"), re.M
)
LAYERS = {
    name: index for index, row in enumerate(TABLE_ROWS) for name in re.findall(r"`(\w+)", row)
}
SERIALIZATION_HOOK = ("_utils/_persistence.py", "_serialization")


def list_imports(path):
    """Return the name of all that `path` imports from the package, at any depth, as a tuple."""
    package = ".".join(path.relative_to(PACKAGE.parent).parts[:-1])
    names = []
    for node in ast.walk(ast.parse(path.read_text("utf-8"))):
        if isinstance(node, ast.Import):
            names += [alias.name for alias in node.names]
        elif isinstance(node, ast.ImportFrom):
            module = resolve_name("." * node.level + (node.module or ""), package)
            names += [f"{module}.{alias.name}" for alias in node.names]
    return [tuple(name.split(".")[1:]) for name in names if name.startswith("skrobust.")]


def get_layer(name):
    """Return the layer of a subpackage, or of the module that defines an exported class."""
    if name not in skrobust.__all__:
        return LAYERS[name]
    return next(
        LAYERS[parts[0]] for parts in list_imports(PACKAGE / "__init__.py") if name in parts
    )


@pytest.mark.parametrize("package", LAYERS)
def test_imports_point_down_the_table_of_the_manual(package):
    paths = [*PACKAGE.glob(f"{package}.py"), *PACKAGE.glob(f"{package}/**/*.py")]
    upward_imports = {
        (path.relative_to(PACKAGE).as_posix(), parts[0])
        for path in paths
        for parts in list_imports(path)
        if get_layer(parts[0]) < LAYERS[package]
    }
    assert paths
    assert upward_imports <= {SERIALIZATION_HOOK}


def test_frozen_evaluators_import_no_live_numerics():
    allowed = {("_utils", "_typing"), ("_utils", "_threads"), ("_utils", "_persistence")}
    paths = [*PACKAGE.glob("_serialization/_frozen/**/*.py")]
    imported = {parts[:2] for path in paths for parts in list_imports(path)}
    assert imported - allowed == {("_serialization", "_frozen")}
