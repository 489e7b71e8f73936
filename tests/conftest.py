from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

from tests.job.runs import save_input

settings.register_profile(
    "seeded",
    derandomize=True,
    database=None,
    deadline=None,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def third_party():
    """The folder of public datasets that may lie beside the checkout."""
    folder = Path(__file__).parents[2] / "shared" / "data"
    if not folder.is_dir():
        pytest.skip("no third-party data beside the checkout")
    return folder


@pytest.fixture
def folder(tmp_path):
    """A place to run in. With `cluster.shard_rows=20`, its input makes three shards a file."""
    return save_input(tmp_path)
