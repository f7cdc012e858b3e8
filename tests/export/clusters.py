"""Spark and Trino, on this machine alone. They are slow to start, so only POLARS_FE_ENGINES brings them in."""

import os
import socket
import subprocess
import tempfile
import time
from contextlib import contextmanager
from datetime import timedelta
from pathlib import Path

import numpy as np
import polars as pl
import polars.selectors as cs

from polars_fe.columns.dtypes import kind_of
from tests.export.engines import Engine, fetched, quoted

DURATION = "interval day to second"


def type_of(dtype, **names):
    if dtype.is_numeric():
        return {pl.Float32: "real", pl.Float64: "double", pl.Int64: "bigint"}.get(dtype.base_type(), "integer")
    return names.get(kind_of(dtype).split()[0], kind_of(dtype))


class Spark(Engine):
    dialect, error = "spark", Exception

    def __init__(self, session):
        self.session = session

    def run(self, query, frame, table):
        from pyspark.sql import types

        frame = frame.with_columns(cs.time().dt.to_string("%T%.f"))
        times = {"datetime": "timestamp_ntz", "time": "string", "zoned": "timestamp", "duration": DURATION}
        kinds = [type_of(dtype, text="string", other="array<string>", **times) for dtype in frame.dtypes]
        fields = (
            types.StructField(name, types.DataType.fromDDL(kind))
            for name, kind in zip(frame.columns, kinds, strict=True)
        )
        loaded = self.session.createDataFrame(frame.rows(), types.StructType(list(fields)))
        loaded.coalesce(1).createOrReplaceTempView("`" + table.replace("`", "``") + "`")
        result = self.session.sql(query)
        return result.columns, [tuple(row) for row in result.collect()]


@contextmanager
def local_spark(*, ansi):
    from pyspark.sql import SparkSession

    with tempfile.TemporaryDirectory() as folder:
        settings = {
            "spark.master": "local[1]",
            "spark.driver.host": "127.0.0.1",
            "spark.driver.bindAddress": "127.0.0.1",
            "spark.driver.memory": "4g",
            "spark.ui.enabled": "false",
            "spark.sql.warehouse.dir": folder,
            "spark.sql.session.timeZone": "America/New_York",
        }
        session = SparkSession.builder.config(map=settings).getOrCreate().newSession()
        session.conf.set("spark.sql.ansi.enabled", str(ansi))
        session.sparkContext.setLogLevel("OFF")
        yield Spark(session)


class Trino(Engine):
    dialect, error = "trino", Exception

    def __init__(self, connection):
        self.connection = connection

    def run(self, query, frame, table):
        times = {"datetime": "timestamp(6)", "time": "time(6)", "zoned": "timestamp(6) with time zone"}
        kinds = [
            type_of(dtype, text="varchar", other="array(varchar)", duration=DURATION, **times) for dtype in frame.dtypes
        ]
        rows = ", ".join(f"({', '.join(map(self.text, row))})" for row in frame.rows())
        numbered = [f"c{place}" for place in range(frame.width)]
        columns = (
            f"CAST({own} AS {kind}) AS {quoted(name)}"
            for own, kind, name in zip(numbered, kinds, frame.columns, strict=True)
        )
        source = f"SELECT {', '.join(columns)} FROM (VALUES {rows}) AS t({', '.join(numbered)})"
        cursor = self.connection.cursor()
        cursor.execute(f"CREATE TABLE {quoted(table)} AS {source}").fetchall()
        try:
            names, rows = fetched(cursor.execute(query))
            # The client reads a REAL from its shortest digits, as a double.
            kinds = [np.float32 if each.type_code == "real" else None for each in cursor.description]
            return names, [
                tuple(float(kind(x)) if kind and x else x for kind, x in zip(kinds, row, strict=True)) for row in rows
            ]
        finally:
            self.connection.cursor().execute(f"DROP TABLE {quoted(table)}").fetchall()

    @staticmethod
    def text(value):
        if isinstance(value, list):
            return f"ARRAY[{', '.join(map(Trino.text, value))}]"
        if isinstance(value, timedelta):
            return f"{value // timedelta(milliseconds=1)} * INTERVAL '0.001' SECOND"
        text = str(value).replace("inf", "Infinity").replace("nan", "NaN") if isinstance(value, float) else str(value)
        return "NULL" if value is None else "'" + text.replace("'", "''") + "'"


@contextmanager
def throwaway_trino():
    """TRINO_PREFIX is the folder in which conda-forge's trino-server is installed."""
    import trino

    prefix = Path(os.environ["TRINO_PREFIX"])
    with tempfile.TemporaryDirectory() as name, socket.socket() as free:
        free.bind(("127.0.0.1", 0))
        port, folder, home = free.getsockname()[1], Path(name), prefix / "opt" / "trino-server"
        free.close()
        (folder / "etc" / "catalog").mkdir(parents=True)
        (folder / "plugin").mkdir()
        (folder / "plugin" / "memory").symlink_to(home / "plugin" / "memory")
        (folder / "etc" / "catalog" / "memory.properties").write_text("connector.name=memory")
        settings = {
            "node.environment": "test",
            "node.bind-ip": "127.0.0.1",
            "node.internal-address": "127.0.0.1",
            "http-server.http.port": port,
            "discovery.uri": f"http://127.0.0.1:{port}",
            "plugin.dir": folder / "plugin",
        }
        (folder / "config").write_text("\n".join(f"{key}={value}" for key, value in settings.items()))
        options = [
            "-Xmx4G",
            "-Dconfig=config",
            "-Djdk.attach.allowAttachSelf=true",
            "--add-modules=jdk.incubator.vector",
        ]
        command = [prefix / "bin" / "java", *options, "-cp", f"{home}/lib/*", "io.trino.server.TrinoServer"]
        with (folder / "log").open("w") as log, subprocess.Popen(command, cwd=folder, stdout=log, stderr=log) as server:
            try:
                while "SERVER STARTED" not in (folder / "log").read_text():
                    assert server.poll() is None, (folder / "log").read_text()[-3000:]
                    time.sleep(1)
                yield Trino(trino.dbapi.connect("127.0.0.1", port, "test", catalog="memory", schema="default"))
            finally:
                server.kill()
