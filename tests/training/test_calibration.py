import pytest
import torch
from torch.distributions import Bernoulli, OneHotCategorical

from pipeline.tasks.problems import MultiLabel, SingleLabel
from pipeline.training.calibration import fit_temperature


@pytest.mark.parametrize(
    ("problem", "distribution_class"), [(SingleLabel(), OneHotCategorical), (MultiLabel(), Bernoulli)]
)
def test_fit_temperature_recovers_scale_of_overconfident_logits(problem, distribution_class):
    torch.manual_seed(0)
    logits = 1.5 * torch.randn(5000, 4)
    targets = distribution_class(logits=logits).sample()
    assert fit_temperature([3 * logits] * 2, targets, problem) == pytest.approx(3, rel=0.07)
