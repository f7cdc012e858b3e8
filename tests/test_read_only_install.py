import os
import shutil
import subprocess
import sys
from pathlib import Path

import polars_fe as fe

SCRIPT = """
import polars as pl
import polars_fe as fe

frame = pl.DataFrame({"x": range(100), "bad": [0] * 45 + [1] * 5 + [0] * 5 + [1] * 45})
print(fe.__file__)
print(fe.Pipeline().bin_chimerge("x", target="bad").fit_transform(frame)["x"].to_list())
"""


def test_kernels_run_where_no_cache_can_be_written(tmp_path, capsys):
    package = tmp_path / "polars_fe"
    shutil.copytree(Path(fe.__file__).parent, package, ignore=shutil.ignore_patterns("__pycache__"))
    # Permissions do not stop root, but nobody can make a folder where a file is.
    blocked = package / "kernels" / "__pycache__"
    blocked.touch()
    homes = dict.fromkeys(["HOME", "XDG_CACHE_HOME", "NUMBA_CACHE_DIR"], str(blocked))

    child = subprocess.run(
        [sys.executable, "-c", SCRIPT], cwd=tmp_path, env=os.environ | homes, capture_output=True, text=True
    )

    assert child.returncode == 0, child.stderr
    exec(SCRIPT, {})
    assert child.stdout.splitlines() == [str(package / "__init__.py"), capsys.readouterr().out.splitlines()[1]]
    assert not list(tmp_path.rglob("*.nbi"))
