import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import f1_score

from pipeline.data.dataset import Dataset
from pipeline.evaluation.scoring import compute_split_metrics
from pipeline.tasks.definitions import TASKS


@pytest.mark.parametrize(("task_name", "coarse_name"), [("iemocap-6", "iemocap-4"), ("mosei-7", "mosei-2")])
def test_coarser_task_score_equals_score_on_its_own_labels(task_name, coarse_name):
    rng, task, coarse_task = np.random.default_rng(0), TASKS[task_name], TASKS[coarse_name]
    annotations = pd.DataFrame(
        {"label": rng.choice(TASKS["iemocap-6"].classes, 300), "sentiment": rng.integers(-9, 10, 300) / 3}
    )
    label_lists = [[label] for label in task.get_labels(annotations)]
    rows = pd.DataFrame({"labels": label_lists, "scored": True, "subset": ""})
    probabilities = rng.dirichlet(np.ones(len(task.classes)), 300)
    dataset = Dataset(task_name, list(task.classes), task.problem, {}, {"dev": rows}, task.coarser_tasks)

    if task_name == "iemocap-6":
        class_indices = probabilities[:, :4].argmax(1)
    else:
        class_indices = (probabilities[:, 3:].sum(1) > 0.5).astype(int)
    targets, predictions = coarse_task.get_labels(annotations), np.array(coarse_task.classes)[class_indices]
    scored = targets.isin(coarse_task.classes)
    expected = 100 * f1_score(targets[scored], predictions[scored], average="weighted")
    metrics = compute_split_metrics(dataset, "dev", probabilities[None], probabilities[0])
    assert metrics["as"][coarse_name]["weighted_f1"]["mean"] == pytest.approx(expected, abs=1e-3)
