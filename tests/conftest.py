import os
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    database=None,
    max_examples=20,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def real_data():
    """The folder of real files, with `series/` and `files/`, that SO3_TEST_DATA names."""
    if "SO3_TEST_DATA" not in os.environ:
        pytest.skip("SO3_TEST_DATA is not set")
    return Path(os.environ["SO3_TEST_DATA"])
