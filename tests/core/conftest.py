import pytest

import so3gpu


@pytest.fixture(autouse=True)
def default_limits():
    """Undo a test's choice of threads and memory budget."""
    yield
    so3gpu.set_threads(None)
    so3gpu.set_memory_budget(None)
