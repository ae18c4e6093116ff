import ast
from pathlib import Path

import pytest_verdict

SOURCE = Path(pytest_verdict.__file__).parent
LAYERS = [
    {"core"},
    {"models", "storage", "datasets"},
    {"judges"},
    {"metrics", "graders"},
    {"suites", "records"},
    {"reports"},
    {"plugin", "cli", "mcp"},
]
HEIGHT = {package: height for height, layer in enumerate(LAYERS) for package in layer}


def imports():
    for path in SOURCE.glob("*/**/*.py"):
        for node in ast.walk(ast.parse(path.read_bytes())):
            if isinstance(node, ast.Import | ast.ImportFrom):
                prefix = f"{node.module}." if isinstance(node, ast.ImportFrom) else ""
                for alias in node.names:
                    yield path.relative_to(SOURCE), (prefix + alias.name).split(".")


def test_imports_point_down_and_only_the_plugin_imports_pytest():
    wrong = [
        f"{path} imports {'.'.join(name)}"
        for path, name in imports()
        if (name[0] == "pytest_verdict" and HEIGHT.get(name[1], 99) > HEIGHT[path.parts[0]])
        or (name[0] in ("pytest", "_pytest", "xdist") and path.parts[0] != "plugin")
    ]
    assert wrong == []
