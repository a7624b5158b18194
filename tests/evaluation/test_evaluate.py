from types import SimpleNamespace

import pytest

from pipeline.errors import StaleArtifactError
from pipeline.evaluation.evaluate import check_checkpoint_matches


@pytest.mark.parametrize(
    ("name", "stored"),
    [("task", "mosei-2"), ("classes", ["b", "a"]), ("extractors", {"text": {"model": "y"}})],
)
def test_mismatched_checkpoint_error_names_the_field(name, stored):
    features = {"text": SimpleNamespace(extractor={"model": "x"})}
    dataset = SimpleNamespace(task="table", classes=["a", "b"], features=features)
    checkpoint = SimpleNamespace(
        seed=3, task="table", classes=["a", "b"], extractors={"text": {"model": "x"}}
    )
    check_checkpoint_matches(checkpoint, dataset)
    setattr(checkpoint, name, stored)
    with pytest.raises(StaleArtifactError, match=f"seed 3 .* `{name}` is "):
        check_checkpoint_matches(checkpoint, dataset)
