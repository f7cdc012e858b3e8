import os
import subprocess
import sys

PROGRAM = """
import pickle, threading
import polars as pl
from polars_fe.dask.cluster import HeldFrame

rows = pl.DataFrame({"x": range(2000), "^a$": ["some rather long text", None] * 1000})
rows = rows.with_columns(kind=pl.nth(1).cast(pl.Categorical), grade=pl.lit("b", pl.Enum(["b", "a"])), gap=None)
rows = pl.concat([rows, rows], rechunk=False)
calls, done = [pl.col("x").map_batches(lambda x: x, pl.Int64).alias(str(at)) for at in range(8)], threading.Event()

def query():
    while not done.is_set():
        rows.select(calls)

(thread := threading.Thread(target=query, daemon=True)).start()
for _ in range(100):
    sent = pickle.loads(pickle.dumps(HeldFrame(rows))).rows
done.set()
thread.join()
assert sent.schema == rows.schema and sent.equals(rows)
"""


def test_a_frame_travels_while_a_query_calls_python():
    subprocess.run(
        [sys.executable, "-c", PROGRAM], check=True, timeout=120, env={**os.environ, "POLARS_MAX_THREADS": "2"}
    )
