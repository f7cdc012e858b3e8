import pytest

from tests.sql.engines import DuckDB, SQLite, throwaway_postgres


@pytest.fixture(scope="session")
def postgres():
    with throwaway_postgres() as server:
        yield server


@pytest.fixture(scope="session")
def duckdb():
    return DuckDB()


@pytest.fixture(params=["duckdb", "sqlite", "postgres"])
def engine(request):
    return SQLite() if request.param == "sqlite" else request.getfixturevalue(request.param)
