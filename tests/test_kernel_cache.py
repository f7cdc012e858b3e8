import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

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


CALLER = """
from polars_fe.kernels.callee import answer
from polars_fe.kernels.jit import kernel

@kernel
def ask():
    return answer()
"""
CALLEE = "from polars_fe.kernels.jit import kernel\n@kernel\ndef answer():\n    return {}\n"
ASK = "from polars_fe.kernels.caller import ask; print(ask(), sum(ask.stats.cache_hits.values()))"


def install_with_two_kernels(folder):
    shutil.copytree(Path(fe.__file__).parent, folder / "polars_fe", ignore=shutil.ignore_patterns("__pycache__"))
    (folder / "polars_fe/kernels/caller.py").write_text(CALLER)
    (folder / "polars_fe/kernels/callee.py").write_text(CALLEE.format(1))


def run(folder, script):
    return subprocess.run(
        [sys.executable, "-B", "-c", script], cwd=folder, check=True, capture_output=True
    ).stdout.split()


def test_a_cached_kernel_is_compiled_again_when_one_that_it_calls_is_upgraded(tmp_path):
    install_with_two_kernels(tmp_path)
    assert [run(tmp_path, ASK), run(tmp_path, ASK)] == [[b"1", b"0"], [b"1", b"1"]]
    (tmp_path / "polars_fe/kernels/callee.py").write_text(CALLEE.format(2))
    assert run(tmp_path, ASK) == [b"2", b"0"]


def with_zeros_in_the_machine_code(content):
    start = content.index(b"\x7fELF") + 64
    return content[:start] + bytes(200) + content[start + 200 :]


@pytest.mark.skipif(sys.platform != "linux", reason="it looks for machine code in Linux's format")
def test_a_damaged_cache_is_written_again(tmp_path):
    install_with_two_kernels(tmp_path)
    run(tmp_path, ASK)
    damages = [("nbi", lambda content: content[:40]), ("nbc", lambda _: b""), ("nbc", with_zeros_in_the_machine_code)]
    for extension, damage in damages:
        (file,) = tmp_path.rglob(f"caller.*.{extension}")
        file.write_bytes(damage(file.read_bytes()))
        assert [run(tmp_path, ASK), run(tmp_path, ASK)] == [[b"1", b"0"], [b"1", b"1"]]


def test_kernels_run_when_the_disk_fills_as_the_cache_is_written(tmp_path):
    install_with_two_kernels(tmp_path)
    no_room = "import resource; resource.setrlimit(resource.RLIMIT_FSIZE, (10, 10)); "
    assert run(tmp_path, no_room + ASK) == [b"1", b"0"]
