import gc
import importlib
import pkgutil

import pytest
from hypothesis import settings

import polars_fe as fe

settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=60)
settings.load_profile("seeded")

QUICK = (
    "tests/test_architecture.py",
    "tests/test_docs.py",
    "tests/test_pipeline.py",
    "tests/test_storage.py",
    "tests/columns/",
    "tests/formats/",
    "tests/protocol/",
    "tests/engine/test_labels.py",
    "tests/engine/test_lineage.py",
    "tests/contract/test_surfaces.py::test_frames_plans_and_pipelines_agree",
)


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    for item in items:
        if item.nodeid.startswith(QUICK):
            item.add_marker(pytest.mark.quick)
    # The second worker starts in the middle. There these tests would compile each kernel just as the first worker does.
    items.sort(key=lambda item: item.nodeid.startswith("tests/dask/"))


def pytest_collection_finish():
    """Else every full collection of garbage goes through all the tests and their modules."""
    gc.freeze()
    gc.set_threshold(20_000)


def pytest_runtest_setup(item):
    """Hypothesis also draws the constants of every module loaded so far, so earlier tests would change its examples."""
    if item.get_closest_marker("hypothesis"):
        for module in pkgutil.walk_packages(fe.__path__, "polars_fe."):
            importlib.import_module(module.name)


@pytest.fixture
def no_memory():
    """Columns are read one at a time, and any source goes to a temporary file."""
    with fe.Config(memory_mb=1e-6):
        yield
