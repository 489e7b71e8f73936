"""The kernel cache, tried in fresh processes on a copy of the package that has one tiny kernel."""

import ast
import gc
import os
import shutil
import subprocess
import sys
import time
from pathlib import Path

import numba
import numpy as np
import pytest

from mmpipe.engine import jit
from mmpipe.engine.jit import ENGINE, RULES_CONSTANTS, kernel, read_entry, source_hash, write_entry
from mmpipe.engine.rescore import score_all
from mmpipe.game.rules import Rules

KERNELS = """
from mmpipe.engine.jit import kernel
from mmpipe.engine.steps import step

@kernel
def advance(number):
    return step(number)
"""
STEPS = """
from mmpipe.engine.jit import inlined
from mmpipe.game.rules import EXACT

@inlined
def step(number):
    return number + EXACT
"""
CALL = """
from mmpipe.engine.kernels import advance
print(advance({}), "loaded" if advance.stats.cache_hits else "compiled")
"""
LOGS = "import logging, sys; logging.basicConfig(stream=sys.stdout, level=logging.INFO)"
TWO_SIGNATURES = "; from mmpipe.engine.kernels import advance; advance(0.5)"
FULL_DISK = "import resource; resource.setrlimit(resource.RLIMIT_FSIZE, (1000, 1000))"
USERS_SCRIPT = """
import os, numba
before = dict(os.environ), numba.config.CACHE_LOCATOR_CLASSES
import mmpipe.engine.kernels
assert before == (dict(os.environ), numba.config.CACHE_LOCATOR_CLASSES)
numba.njit(cache=True)(lambda: 1)()
"""


@pytest.fixture
def install(tmp_path):
    """A folder that holds `mmpipe`, and the temporary folder of the processes that run there."""
    package = tmp_path / "install" / "mmpipe"
    for name in ("engine/budget.py", "engine/jit.py", "game/rules.py"):
        (package / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(ENGINE.parent / name, package / name)
    files = {"__init__.py": "", "engine/kernels.py": KERNELS, "engine/steps.py": STEPS}
    for name, text in files.items():
        (package / name).write_text(text)
    (package.parent / "tmp").mkdir()
    return package.parent


def start(install, *arguments, **variables):
    """Start Python with no home folder: a file stands where it would be, which stops even root."""
    unset = "NUMBA_CACHE_DIR", "XDG_CACHE_HOME", "PYTHONPATH"
    environment = {name: value for name, value in os.environ.items() if name not in unset}
    environment |= {"HOME": str(install / "mmpipe/__init__.py"), "TMPDIR": str(install / "tmp")}
    command = [sys.executable, "-B", *arguments]
    return subprocess.Popen(
        command, cwd=install, env=environment | variables, stdout=subprocess.PIPE
    )


def output(process):
    printed, _ = process.communicate()
    assert process.returncode == 0
    return printed.decode().strip()


def call(install, first="", **variables):
    return output(start(install, "-c", first + CALL.format(1), **variables))


def edit(file, old, new):
    assert old in file.read_text()
    file.write_text(file.read_text().replace(old, new))


def test_a_kernel_is_compiled_again_only_if_the_engine_or_its_constants_change(install, tmp_path):
    shared = {"NUMBA_CACHE_DIR": str(tmp_path / "cache")}
    notice, printed = call(install, LOGS + TWO_SIGNATURES, **shared).splitlines()
    assert ("compiling kernels" in notice, printed) == (True, "3 compiled")
    copy = shutil.copytree(install, tmp_path / "copy", copy_function=shutil.copy)
    rules = copy / "mmpipe/game/rules.py"
    edit(rules, "MAX_LENGTH = ", "UNUSED = 1\nMAX_LENGTH = ")
    assert call(copy, LOGS + TWO_SIGNATURES, **shared) == "3 loaded"
    edit(rules, "EXACT = range(3)", "EXACT = 0, 1, 5")
    assert call(copy, **shared) == "6 compiled"
    edit(copy / "mmpipe/engine/steps.py", "number + EXACT", "number - EXACT")
    assert call(copy, **shared) == "-4 compiled"


NESTED = """
from mmpipe.engine.jit import inlined

@inlined
def between(number):
    return advance(number)

@kernel
def outer(number):
    return between(number)
"""


def test_a_kernel_first_met_inside_another_can_be_called_from_python(install):
    (install / "mmpipe/engine/kernels.py").write_text(KERNELS + NESTED)
    assert call(install, "from mmpipe.engine.kernels import outer; outer(1)") == "3 compiled"


def test_a_kernel_neither_keeps_nor_drops_a_reference_to_its_arrays():
    rules, codes = Rules(2, ("A", "B")), np.zeros((3, 2), np.uint8)
    score_all(rules, codes, np.arange(4), codes)
    gc.collect()  # what compiling left
    references = sys.getrefcount(codes)
    score_all(rules, codes, np.arange(4), codes)
    assert sys.getrefcount(codes) == references


def test_workers_that_start_at_once_compile_each_signature_once(install):
    workers = [start(install, "-c", CALL.format(number)) for number in (1, 0.5, 1, 0.5)]
    printed = sorted(map(output, workers))
    assert printed == ["2.5 compiled", "2.5 loaded", "3 compiled", "3 loaded"]


def test_a_read_only_install_uses_a_temporary_folder_if_it_is_private(install):
    (install / "mmpipe/engine/__pycache__").touch()
    assert [call(install), call(install)] == ["3 compiled", "3 loaded"]
    (folder,) = (install / "tmp").iterdir()
    folder.chmod(0o777)
    assert call(install) == "3 compiled"


def test_a_full_disk_or_damaged_machine_code_only_costs_a_compilation(install):
    assert call(install, FULL_DISK) == "3 compiled"
    (entry,) = install.rglob("*.nbc")
    assert entry.stat().st_size == 1000
    assert call(install) == "3 compiled"
    data = bytearray(entry.read_bytes())
    code = slice(1000, 1200)
    data[code] = bytes(byte ^ 0xFF for byte in data[code])
    entry.write_bytes(data)
    assert [call(install), call(install)] == ["3 compiled", "3 loaded"]


def test_the_users_own_functions_keep_numbas_cache(install):
    (install / "script.py").write_text(USERS_SCRIPT)
    output(start(install, "script.py"))
    assert sorted(file.suffix for file in install.glob("__pycache__/script.*")) == [".nbc", ".nbi"]


def test_any_flipped_or_missing_byte_is_a_miss(tmp_path):
    file = tmp_path / "kernel.nbc"
    write_entry(file, b"machine code")
    assert read_entry(file) == b"machine code"
    assert read_entry(Path(shutil.copy(file, tmp_path / "another.nbc"))) is None
    whole = file.read_bytes()
    for at, byte in enumerate(whole):
        for damaged in (whole[:at], whole[:at] + bytes([byte ^ 1]) + whole[at + 1 :]):
            file.write_bytes(damaged)
            assert read_entry(file) is None


def test_only_old_entries_of_other_sources_are_deleted(tmp_path):
    ours, old, recent = (tmp_path / f"kernel.{of}.key.nbc" for of in (source_hash(), "a", "b"))
    long_ago = time.time() - 2 * jit.KEEP_SECONDS
    for file in (ours, old):
        file.touch()
        os.utime(file, (long_ago, long_ago))
    recent.touch()
    write_entry(tmp_path / "new.nbc", b"code")
    assert [file.exists() for file in (ours, old, recent)] == [True, False, True]


def test_an_inlined_function_is_compiled_once_whatever_its_constant_arguments():
    @jit.inlined
    def double(number):
        return 2 * number

    assert numba.njit(lambda number: double(1) + double(2) + double(number))(3) == 12
    assert len(jit._inlinable(double).signatures) == 1


def test_the_hash_covers_every_constant_that_the_engine_imports():
    imported = {
        (node.module, alias.name)
        for file in ENGINE.rglob("*.py")
        for node in ast.walk(ast.parse(file.read_bytes()))
        if isinstance(node, ast.ImportFrom) and node.module.startswith("mmpipe")
        for alias in node.names
        if alias.name.isupper() and not node.module.startswith("mmpipe.engine")
    }
    assert imported == {("mmpipe.game.rules", name) for name in RULES_CONSTANTS}


def test_a_kernel_outside_the_engine_is_refused():
    with pytest.raises(ValueError, match=r"must be in mmpipe\.engine"):
        kernel(lambda: 1)
