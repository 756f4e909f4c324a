import pytest

from tests.support.helpers import save_random_model


@pytest.fixture(scope="package")
def model(tmp_path_factory):
    return save_random_model(tmp_path_factory.mktemp("model"))
