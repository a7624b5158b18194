import pytest

from tests.support.encoders import save_encoder
from tests.support.text_corpus import create_dataset


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    return save_encoder("text.roberta", tmp_path_factory.mktemp("encoder"))


@pytest.fixture(scope="module")
def dataset(tmp_path_factory):
    return create_dataset(tmp_path_factory.mktemp("corpus"))
