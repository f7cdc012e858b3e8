"""A query that fails, or is left, may still have a thread in Python when the program ends."""

import subprocess
import sys

import pytest

# The source is busy for a while in each batch, and the program ends as soon as it has its answer.
SCRIPT = """
import resource, time
import polars as pl, polars_fe as fe
from polars_fe.runtime.unstable import source

def produce(columns, rows):
    for _ in range(20):
        until = time.monotonic() + 0.3
        while time.monotonic() < until:
            time.sleep(0.001)
        yield pl.DataFrame({{"x": pl.int_range(300_000, eager=True)}})

plan = source(produce, {{"x": pl.Int64()}}, "slow")
fe.Config(memory_mb=0.01, temp_dir=".")
resource.setrlimit(resource.RLIMIT_FSIZE, (1000, 1000))
try:
    {call}
except (fe.FeatureError, pl.exceptions.InvalidOperationError) as error:
    print(error)
"""


@pytest.mark.skipif(sys.platform != "linux", reason="a limit on the size of files stands in for a full disk")
@pytest.mark.parametrize(
    ("call", "message"),
    [
        ("fe.Pipeline().impute_median('x').fit(plan)", "is full"),
        ("plan.fe.impute_median('x').collect()", "is full"),
        ("plan.cast(pl.Int8).collect()", "conversion"),
    ],
)
def test_the_process_ends_well_after_a_caught_error(call, message, tmp_path):
    script = SCRIPT.format(call=call)
    child = subprocess.run([sys.executable, "-c", script], cwd=tmp_path, capture_output=True, text=True)
    assert child.returncode == 0, child.stderr
    assert message in child.stdout
