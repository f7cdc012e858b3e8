"""Real databases, each with one method: put a frame in a table, and run a query on it."""

import json
import os
import shutil
import sqlite3
import subprocess
import tempfile
from contextlib import closing, contextmanager
from datetime import date, time, timedelta
from pathlib import Path

import duckdb
import polars as pl
import psycopg
import pytest

from polars_fe.columns.dtypes import kind_of


def quoted(name):
    return '"' + name.replace('"', '""') + '"'


def fetched(cursor):
    return [column[0] for column in cursor.description], cursor.fetchall()


class Engine:
    def columns(self, pipe, frame, table):
        names, rows = self.run(pipe.to_sql(table, self.dialect, columns=frame.columns), frame, table)
        return dict(zip(names, zip(*rows, strict=True), strict=True))


class DuckDB(Engine):
    dialect, error = "duckdb", duckdb.Error

    def __init__(self):
        self.connection = duckdb.connect()
        self.connection.execute("SET TimeZone = 'Asia/Kolkata'")  # No result may depend on it.

    def run(self, query, frame, table):
        self.connection.from_arrow(frame.to_arrow()).create("loaded")
        self.connection.execute(f"ALTER TABLE loaded RENAME TO {quoted(table)}")
        try:
            return fetched(self.connection.execute(query))
        finally:
            self.connection.execute(f"DROP TABLE {quoted(table)}")


class SQLite(Engine):
    dialect, error = "sqlite", sqlite3.Error

    def run(self, query, frame, table):
        with closing(sqlite3.connect(":memory:")) as connection:
            connection.execute(f"CREATE TABLE {quoted(table)} ({', '.join(map(quoted, frame.columns))})")
            rows = [list(map(self.held, row)) for row in frame.rows()]
            connection.executemany(f"INSERT INTO {quoted(table)} VALUES ({', '.join('?' * frame.width)})", rows)
            return fetched(connection.execute(query))

    @staticmethod
    def held(value):
        if isinstance(value, timedelta):
            return value // timedelta(microseconds=1)
        return json.dumps(value) if isinstance(value, list) else str(value) if isinstance(value, date | time) else value


class PostgreSQL(Engine):
    dialect, error = "postgres", psycopg.Error

    def __init__(self, connection):
        self.connection = connection
        connection.execute("SET TIME ZONE 'Asia/Kolkata'")

    def run(self, query, frame, table):
        columns = ", ".join(f"{quoted(name)} {self.type_of(dtype)}" for name, dtype in frame.schema.items())
        with self.connection.transaction(force_rollback=True), self.connection.cursor() as cursor:
            cursor.execute(f"CREATE TABLE {quoted(table)} ({columns})")
            with cursor.copy(f"COPY {quoted(table)} FROM STDIN") as copy:
                for row in frame.rows():
                    copy.write_row(row)
            return fetched(cursor.execute(query, binary=True))

    @staticmethod
    def type_of(dtype):
        if dtype.is_numeric():
            return {pl.Float32: "real", pl.Float64: "float8", pl.Int64: "bigint"}.get(dtype.base_type(), "integer")
        types = {"datetime": "timestamp", "zoned datetime": "timestamptz", "duration": "interval", "other": "text[]"}
        return types.get(kind_of(dtype), kind_of(dtype))


@contextmanager
def throwaway_postgres():
    """A server of our own, reachable only through a socket in a temporary folder."""
    folders = [os.environ["PATH"], *map(str, Path("/usr/lib/postgresql").glob("*/bin"))]
    control = shutil.which("pg_ctl", path=os.pathsep.join(folders))
    if control is None or os.name != "posix":
        pytest.skip("PostgreSQL's server programs are not installed")
    user = "nobody" if os.geteuid() == 0 else None  # The server refuses to run as root.
    with tempfile.TemporaryDirectory() as folder:
        if user:
            shutil.chown(folder, user)

        def pg_ctl(*arguments):
            subprocess.run([control, "--silent", "-D", "data", *arguments], cwd=folder, user=user, check=True)

        pg_ctl("initdb", "-o", "--username=test --auth=trust --encoding=UTF8 --no-locale --no-sync")
        pg_ctl("start", "-l", "log", "-o", f"-c listen_addresses= -c port=5432 -c fsync=off -k '{folder}'")
        try:
            with psycopg.connect(host=folder, port=5432, user="test", dbname="postgres", autocommit=True) as connection:
                yield PostgreSQL(connection)
        finally:
            pg_ctl("stop", "-m", "immediate")
