"""The rules of docs/architecture.md, checked on the source."""

import ast
import importlib
import pkgutil
import subprocess
import sys
from collections import Counter
from functools import cache
from graphlib import TopologicalSorter
from pathlib import Path
from typing import NamedTuple

import polars_fe as fe
from polars_fe.records import RECORDS, is_ours, tag_of
from polars_fe.storage.codec import class_of

PACKAGE = Path(fe.__file__).parent
EDGES = {"dask", "export", "plot", "sklearn", "testing"}
PUBLIC = {"fitted_step", "namespaces", "pipeline"}
LAYERS = [
    {"kernels"},
    {"errors", "records", "version"},
    {"runtime"},
    {"columns"},
    {"ops"},
    {"summaries"},
    {"protocol"},
    {"engine"},
    {"steps"},
    {"scorecard"},
    {"evaluation"},
    {"monitoring"},
    {"segments"},
    {"storage"},
    {"verbs", "display", "fitted_step"},
    {"namespaces", "pipeline"},
    {"automatic"},
    {"__init__"},
    EDGES,
    {"commands"},
    {"cli"},
    {"__main__"},
]
HEIGHT = {part: height for height, layer in enumerate(LAYERS) for part in layer}
EDGE_LIBRARIES = {"altair", "dask", "distributed", "jinja2", "onnx", "vl_convert", "xlsxwriter"}
RUNS_A_PLAN = {
    "collect",
    "collect_all",
    "collect_async",
    "collect_batches",
    "map_batches",
    "map_elements",
    "map_groups",
}


class Import(NamedTuple):
    file: str
    name: str
    when: str
    """On "load", on a "call", or only for "typing"."""

    @property
    def importer(self):
        return self.file.removesuffix(".py").split("/")[0]

    @property
    def library(self):
        return self.name.split(".")[0]

    @property
    def part(self):
        """The part of this package that is imported, if any."""
        if self.library != "polars_fe":
            return None
        part = [*self.name.split("."), ""][1]
        return part if part in HEIGHT else "__init__"


@cache
def sources():
    return {path.relative_to(PACKAGE).as_posix(): ast.parse(path.read_text("utf-8")) for path in PACKAGE.rglob("*.py")}


def imports_under(node, file, when="load"):
    match node:
        case ast.Import():
            yield from (Import(file, alias.name, when) for alias in node.names)
        case ast.ImportFrom():
            assert not node.level, f"{file} has a relative import"
            yield from (Import(file, f"{node.module}.{alias.name}", when) for alias in node.names)
        case ast.If(test=ast.Name(id="TYPE_CHECKING")):
            when = "typing"
        case ast.FunctionDef():
            when = "call"
    for child in ast.iter_child_nodes(node):
        yield from imports_under(child, file, when)


@cache
def imports():
    return [each for file, tree in sources().items() for each in imports_under(tree, file)]


def test_every_part_has_a_layer():
    assert {file.removesuffix(".py").split("/")[0] for file in sources()} == HEIGHT.keys()


def test_imports_point_down():
    """Deferred and typing imports too. So `engine/` and `protocol/` import nothing from `steps/`.

    A public method such as `to_sql` may import its edge when called.
    """
    crossing = [each for each in imports() if each.part not in (None, each.importer)]
    upward = [each for each in crossing if HEIGHT[each.part] >= HEIGHT[each.importer]]
    on_demand = [each for each in upward if each.importer in PUBLIC and each.part in EDGES and each.when == "call"]
    assert upward == on_demand


def test_the_core_imports_no_verb():
    assert [each for each in imports() if each.importer in ("engine", "protocol") and each.part == "steps"] == []


def test_no_modules_import_each_other():
    """Deferred and typing imports too. No module is exempt."""
    modules = {
        "polars_fe." + file.removesuffix(".py").replace("/", ".").removesuffix(".__init__"): file for file in sources()
    }
    graph = {file: set() for file in sources()}
    for each in imports():
        file = modules.get(each.name) or modules.get(each.name.rpartition(".")[0])
        if file not in (None, each.file):
            graph[each.file].add(file)
    assert len(list(TopologicalSorter(graph).static_order())) == len(graph)


def test_kernels_import_no_polars():
    assert [each for each in imports() if each.importer == "kernels" and each.library == "polars"] == []


def test_only_kernels_import_numba():
    assert {each.importer for each in imports() if each.library == "numba"} == {"kernels"}


def test_only_edges_load_scipy_or_an_extra():
    slow_or_optional = {*EDGE_LIBRARIES, "gplearn", "pandas", "scipy", "sklearn"}
    loaded = [each for each in imports() if each.when == "load" and each.importer not in EDGES]
    assert [each for each in loaded if each.library in slow_or_optional] == []


def test_one_part_collects_plans_and_runs_python_in_them():
    callers = {
        file
        for file, tree in sources().items()
        for node in ast.walk(tree)
        if isinstance(node, ast.Attribute) and node.attr in RUNS_A_PLAN
    }
    assert {file.split("/")[0] for file in callers} == {"runtime"}


def test_no_module_defines_a_class_twice():
    classes = Counter(
        (file, node.name) for file, tree in sources().items() for node in tree.body if isinstance(node, ast.ClassDef)
    )
    assert [each for each, times in classes.items() if times > 1] == []


def test_no_two_records_share_a_tag():
    for module in pkgutil.walk_packages(fe.__path__, "polars_fe."):
        importlib.import_module(module.name)
    ours, pending = set(), [fe.Record]
    while pending:
        subclasses = pending.pop().__subclasses__()
        ours.update(filter(is_ours, subclasses))
        pending += subclasses
    assert [tag for tag, times in Counter(map(tag_of, ours)).items() if times > 1] == []


def test_the_verbs_load_every_record_that_a_file_may_hold():
    code = "import polars_fe as fe; fe.Pipeline; from polars_fe.records import RECORDS; print(*RECORDS)"
    loaded = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout.split()
    for module in pkgutil.walk_packages(fe.__path__, "polars_fe."):
        importlib.import_module(module.name)
    assert {tag for tag, cls in RECORDS.items() if is_ours(cls)} == set(loaded)


def test_a_users_record_may_take_any_name_and_be_defined_again():
    *_, latest = (type(fe.Fitted.__name__, (fe.Record,), {"__module__": __name__}) for _ in range(2))
    assert class_of(tag_of(latest)) is latest
    assert class_of("Fitted") is fe.Fitted
