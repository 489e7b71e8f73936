import os
import subprocess
import sys
import zipfile
from pathlib import Path

ROOT = Path(__file__).parents[1]
SCRIPT = """
import mmpipe
print(mmpipe.__file__, mmpipe.run("job.yaml").verdicts["invalid"])
"""


def test_a_wheel_runs_a_config_outside_the_checkout(tmp_path):
    build = [sys.executable, "-m", "hatchling", "build", "-t", "wheel", "-d", tmp_path]
    subprocess.run(build, cwd=ROOT, check=True, capture_output=True)
    (wheel,) = tmp_path.glob("*.whl")
    with zipfile.ZipFile(wheel) as archive:
        archive.extractall(site := tmp_path / "site")
    assert (site / "mmpipe/py.typed").exists()
    (tmp_path / "a.jsonl").write_text('{"history": []}\n{}\n')
    config = "{input: {path: a.jsonl}, rules: mastermind, output: {path: out}}"
    (tmp_path / "job.yaml").write_text(config)
    printed = subprocess.check_output(
        [sys.executable, "-c", SCRIPT], cwd=tmp_path, env=os.environ | {"PYTHONPATH": str(site)}
    )
    assert printed.decode().split() == [str(site / "mmpipe/__init__.py"), "1"]
    assert "Not sound" in (tmp_path / "out/_report.html").read_text()
