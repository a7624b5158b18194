from dataclasses import replace
from types import SimpleNamespace

import pytest
import torch

from pipeline.evaluation.occlusion import compute_occlusion_importance
from pipeline.tasks.problems import SingleLabel
from tests.support.tensors import create_random_batch, create_small_network, create_small_run


def test_importance_equals_probability_decrease_of_other_turns():
    network = create_small_network("mmdag", hidden=16).eval()
    batch = create_random_batch(0, lengths=[1, 4], absent_fraction=0)
    checkpoint = SimpleNamespace(run=create_small_run("mmdag"), temperature=1, problem=SingleLabel())
    importance = compute_occlusion_importance(network, batch, checkpoint)

    is_visible = torch.arange(5) != 2
    occluded = replace(batch, present=dict.fromkeys(batch.present, is_visible))
    baseline_sum, occluded_sum = (
        (network(inputs).softmax(1) * batch.targets)[is_visible].sum().item() for inputs in (batch, occluded)
    )
    assert list(importance) == [1, 2, 3, 4]
    assert importance[2] == pytest.approx(100 * (baseline_sum - occluded_sum), abs=1e-4)
    assert abs(importance[2]) > 1e-3 > abs(importance[4])  # MMDAG is causal: the last turn affects no other.
