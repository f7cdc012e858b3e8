import os

import pytest

from tests.export.clusters import local_spark, throwaway_trino
from tests.export.engines import DuckDB, SQLite, throwaway_postgres
from tests.export.runtimes import Onnx, Records

ENGINES = os.environ.get("POLARS_FE_ENGINES", "duckdb,sqlite,postgres").split(",")
OTHERS = [] if "POLARS_FE_ENGINES" in os.environ else ["records", "onnx"]


@pytest.fixture(scope="session")
def postgres():
    with throwaway_postgres() as server:
        yield server


@pytest.fixture(scope="session")
def spark():
    with local_spark(ansi=False) as session:
        yield session


@pytest.fixture(scope="session")
def spark_ansi():
    with local_spark(ansi=True) as session:
        yield session


@pytest.fixture(scope="session")
def trino():
    with throwaway_trino() as server:
        yield server


@pytest.fixture(scope="session")
def duckdb():
    return DuckDB()


def named(request):
    plain = {"sqlite": SQLite, "records": Records, "onnx": Onnx}
    return plain[request.param]() if request.param in plain else request.getfixturevalue(request.param)


@pytest.fixture(scope="session", params=ENGINES)
def engine(request):
    """Each SQL engine."""
    return named(request)


@pytest.fixture(scope="session", params=[*ENGINES, *OTHERS])
def runtime(request):
    """Each runtime that gives every column, which PMML does not."""
    return named(request)
