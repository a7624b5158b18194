"""Interrupting `Trainer`, and comparing its results."""

import math
from contextlib import contextmanager

import pytest
from torch.testing import assert_close

from pipeline.training import resume, trainer


class StepRecorder:
    """Makes every `Trainer` save after each step, and records the indices of the steps that it takes."""

    def __init__(self, monkeypatch):
        self.step_indices, self.interrupt_index = [], None
        iterate_steps = trainer.Trainer.iterate_steps

        def record_steps(instance):
            for loss in iterate_steps(instance):
                if instance.step_count - 1 == self.interrupt_index:
                    raise KeyboardInterrupt
                self.step_indices.append(instance.step_count - 1)
                yield loss

        monkeypatch.setattr(trainer.Trainer, "iterate_steps", record_steps)
        monkeypatch.setattr(trainer, "LOSS_CHECK_SECONDS", 0)
        monkeypatch.setattr(resume, "MID_EPOCH_SAVE_SECONDS", 0)
        monkeypatch.setattr(resume, "MAX_SAVE_TIME_FRACTION", math.inf)

    @contextmanager
    def interrupt_at(self, step_index):
        """Assert that training is interrupted at `step_index`. That step is neither recorded nor saved."""
        self.interrupt_index = step_index
        with pytest.raises(KeyboardInterrupt):
            yield
        self.interrupt_index = None


def assert_identical_results(actual, expected):
    assert actual.history == expected.history
    assert_close([actual.weights, actual.dev_logits], [expected.weights, expected.dev_logits], atol=0, rtol=0)


def check_finetuning_resumes(finetune, directory, monkeypatch, remaining_step_counts):
    """Interrupt and rerun `finetune(output_directory)` when each of `remaining_step_counts` steps remain.

    Assert that no saved step is repeated, and that the metrics and weights equal an uninterrupted run's.
    """
    recorder = StepRecorder(monkeypatch)
    expected = finetune(directory / "uninterrupted")
    step_count = len(recorder.step_indices)
    for remaining_step_count in remaining_step_counts:
        with recorder.interrupt_at(step_count - remaining_step_count):
            finetune(directory / "resumed")
    assert finetune(directory / "resumed") == expected
    assert recorder.step_indices == [*range(step_count)] * 2
    weight_files = [directory / name / "model.safetensors" for name in ("uninterrupted", "resumed")]
    assert weight_files[0].read_bytes() == weight_files[1].read_bytes()
