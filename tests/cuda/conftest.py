import pytest

from so3gpu.backends import available_devices

from .standin import kernels, module


@pytest.fixture
def ledger():
    """Stand-in devices, and the record of what they do."""
    if kernels.COMPILER is None:
        pytest.skip("the stand-in device needs a C++ compiler")
    with module.installed() as ledger:
        yield ledger


@pytest.fixture
def hardware():
    """The last real GPU, which is not the current one if there are several."""
    if len(devices := available_devices()) == 1:
        pytest.skip("there is no GPU")
    return devices[-1]


@pytest.fixture(params=["stand-in", pytest.param("hardware", marks=pytest.mark.gpu)])
def gpu(request):
    """A device's name. The stand-in is not the current device, so a missing scope is an error."""
    if request.param == "hardware":
        return request.getfixturevalue("hardware")
    request.getfixturevalue("ledger")
    return "cuda:1"
