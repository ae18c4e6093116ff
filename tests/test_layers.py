"""The order of the packages, which docs/architecture.md explains. Deferred imports count too."""

import ast
from graphlib import TopologicalSorter
from pathlib import Path

import pytest

import pytest_verdict

SOURCE = Path(pytest_verdict.__file__).parent
# Each package imports only those before it.
ORDER = """
    core storage datasets models judges graders metrics analysis engine mutation records
    suites generation reports web mcp plugin cli
""".split()  # noqa: SIM905
MODULES = {
    ".".join(path.relative_to(SOURCE).with_suffix("").parts).removesuffix(".__init__"): path
    for path in SOURCE.glob("*/**/*.py")
}


def imports(path):
    for node in ast.walk(ast.parse(path.read_bytes())):
        if isinstance(node, ast.Import | ast.ImportFrom):
            prefix = f"{node.module}." if isinstance(node, ast.ImportFrom) else ""
            yield from (prefix + alias.name for alias in node.names)


def our_imports(path):
    for name in imports(path):
        package, _, inside = name.partition(".")
        if package == "pytest_verdict":
            yield inside if inside in MODULES else inside.rpartition(".")[0]


GRAPH = {module: set(our_imports(path)) for module, path in MODULES.items()}


def height(module):
    return ORDER.index(module.partition(".")[0])


def test_a_package_imports_only_those_below_it():
    upwards = [(a, b) for a, used in GRAPH.items() for b in used if height(b) > height(a)]
    assert upwards == []


def test_no_file_imports_another_in_a_circle():
    assert set(TopologicalSorter(GRAPH).static_order()) == set(MODULES)


@pytest.mark.slow
def test_only_the_plugin_imports_pytest():
    users = {
        module.partition(".")[0]
        for module, path in MODULES.items()
        if any(name.partition(".")[0] in ("pytest", "_pytest", "xdist") for name in imports(path))
    }
    assert users == {"plugin"}


@pytest.mark.slow
def test_only_the_judges_package_knows_a_judge_by_name():
    def names_one(node):
        return isinstance(node, ast.Constant) and node.value in ("local", "local:", "jev")

    knowing = {
        module
        for module, path in MODULES.items()
        if any(map(names_one, ast.walk(ast.parse(path.read_bytes()))))
    }
    # One gives the default judge, and the other speaks Jev's protocol.
    outside = {module for module in knowing if not module.startswith("judges")}
    assert outside == {"core.settings", "models.providers.native"}
