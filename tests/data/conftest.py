import pytest

from so3gpu.data import find_field, open_fields, read_values


@pytest.fixture(scope="session")
def read():
    """Every frame of one field of some files."""

    def read(paths, name="wind", units=None, **choices):
        dataset = open_fields(paths, **choices)
        return read_values(dataset, find_field(dataset, name), slice(None), units)

    return read


@pytest.fixture
def save(tmp_path):
    """Write a dataset with plain xarray, as a provider would."""

    def save(dataset, name="data.nc", **options):
        dataset.to_netcdf(tmp_path / name, **options)
        return tmp_path / name

    return save
