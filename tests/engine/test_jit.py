"""Each test compiles a tiny package of kernels in fresh processes."""

import os
import subprocess
import sys

import pytest

from mmpipe.engine.jit_cache import _Files

KERNELS = """
from mmpipe.engine.jit import bare_kernel
from toy.steps import step

@bare_kernel
def advance(number):
    return step(number)
"""
STEPS = """
from mmpipe.engine.jit import inlined
from toy import (
    sizes,
)

@inlined
def step(number):
    return number + sizes.STEP
"""
CALL = """
from toy.kernels import advance
print(advance({}), "loaded" if advance.stats.cache_hits else "compiled")
"""


@pytest.fixture
def toy(tmp_path):
    package = tmp_path / "toy"
    package.mkdir()
    (tmp_path / "tmp").mkdir()
    files = {"__init__": "", "kernels": KERNELS, "steps": STEPS, "sizes": "STEP = 1"}
    for name, text in files.items():
        (package / f"{name}.py").write_text(text)
    return package


def start(toy, number):
    """With no home folder: a file stands where it would be, which stops even root."""
    unset = "NUMBA_CACHE_DIR", "XDG_CACHE_HOME"
    environment = {name: value for name, value in os.environ.items() if name not in unset}
    environment |= {"HOME": str(toy / "sizes.py"), "TMPDIR": str(toy.parent / "tmp")}
    command = [sys.executable, "-B", "-c", CALL.format(number)]
    return subprocess.Popen(command, cwd=toy.parent, env=environment, stdout=subprocess.PIPE)


def output(process):
    printed, _ = process.communicate()
    assert process.returncode == 0
    return printed.decode().strip()


def call(toy, number=1):
    return output(start(toy, number))


def test_a_kernel_is_kept_until_a_module_that_it_reaches_changes(toy):
    assert [call(toy), call(toy)] == ["2 compiled", "2 loaded"]
    (toy / "sizes.py").write_text("STEP = 5")
    assert call(toy) == "6 compiled"
    assert len(list(toy.glob("__pycache__/*.nbc"))) == 1


def test_workers_that_compile_at_once_each_leave_their_own_code(toy):
    assert list(map(output, [start(toy, 1), start(toy, 0.5)])) == ["2 compiled", "1.5 compiled"]
    assert list(map(output, [start(toy, 1), start(toy, 0.5)])) == ["2 loaded", "1.5 loaded"]


def test_a_read_only_install_uses_a_temporary_folder_if_it_is_private(toy):
    (toy / "__pycache__").touch()
    assert [call(toy), call(toy)] == ["2 compiled", "2 loaded"]
    (folder,) = (toy.parent / "tmp").iterdir()
    folder.chmod(0o777)
    assert call(toy) == "2 compiled"


@pytest.mark.parametrize("kept", [0, 10, -1])
def test_a_file_cut_short_is_not_loaded(tmp_path, kept):
    files = _Files(str(tmp_path), "kernel", "stamp")
    files.save("signature", ["machine code"] * 9)
    assert files.load("signature") == ["machine code"] * 9
    assert files.load("another signature") is None
    (file,) = tmp_path.iterdir()
    file.write_bytes(file.read_bytes()[:kept])
    assert files.load("signature") is None
