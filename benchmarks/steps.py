"""Inspect the training steps: operation counts, the time in each precision, or a profile."""

import argparse
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import torch
from torch.utils._python_dispatch import TorchDispatchMode

from benchmarks.arguments import add_directory_options
from benchmarks.case import Case
from benchmarks.measure import measure_min_seconds
from benchmarks.networks import PEER_CASES, RECIPE_CASES, create_cases, create_model
from pipeline.networks.batch import copy_to_device
from pipeline.networks.buckets import keep_size
from pipeline.runtime.devices import Precision, get_default_device
from pipeline.tasks.problems import SingleLabel
from pipeline.training.objective import Objective
from pipeline.training.step import gather_batch, prepare_inputs
from pipeline.training.trainer import Trainer

REPEATS = 4
PROFILE_ROWS = 14


class OperationCounter(TorchDispatchMode):
    """Counts ATen operations, leaving out views and allocations, which launch no kernel."""

    count = 0

    def __torch_dispatch__(self, function: Any, types: Any, arguments: Any = (), keywords: Any = None) -> Any:
        self.count += not (
            function.is_view or "empty" in function.__name__ or "_unsafe_view" in function.__name__
        )
        return function(*arguments, **(keywords or {}))


def count_operations(case: Case, is_padded: bool) -> float:
    """Return the mean number of operations in a batch's forward and backward pass over one epoch.

    They run on the meta device, which computes nothing and takes the same branches as a GPU.
    """
    model, device = create_model(replace(case, device=torch.device("cpu"))), torch.device("meta")
    network, train = model.module.to(device), model.train.to(device)
    bucket = model.bucket if is_padded else keep_size
    objective = Objective(train, SingleLabel(), 0)
    order = np.random.default_rng(0).permutation(model.scored_dialogues)
    batches = [
        copy_to_device(prepare_inputs(network, train, selected, bucket)[0], device)
        for selected in train.split_into_batches(order, case.run.batch_size)
    ]
    with OperationCounter() as counter:
        for inputs in batches:
            batch = gather_batch(train, inputs, None)
            torch.autograd.grad(objective(network(batch), batch), list(network.parameters()))
    return counter.count / len(batches)


def describe_operations(case: Case) -> str:
    exact, padded = (count_operations(case, is_padded) for is_padded in (False, True))
    return f"{exact:,.0f} operations per batch; {padded:,.0f} with padding"


def describe_precisions(case: Case) -> str:
    precisions: tuple[Precision, ...] = ("float32", "bfloat16")
    seconds = [
        measure_min_seconds(Trainer(create_model(case, precision)).train_epoch, case.device, REPEATS)
        for precision in precisions
    ]
    times = ", ".join(f"{name} {value:.3f} s" for name, value in zip(precisions, seconds, strict=True))
    return f"{times} per epoch; auto is {create_model(case).precision}"


def describe_profile(case: Case) -> str:
    time_epochs = partial(measure_min_seconds, Trainer(create_model(case)).train_epoch, case.device)
    seconds = time_epochs(REPEATS)
    with torch.profiler.profile(acc_events=True) as profile:
        time_epochs(1)
    attribute = "self_device_time_total" if case.device.type == "cuda" else "self_cpu_time_total"
    events = sorted(profile.key_averages(), key=lambda event: -getattr(event, attribute))
    lines = [
        f"{getattr(event, attribute) / 1e3:9.1f} ms {event.count:7,} calls  {event.key[:110]}"
        for event in events
    ]
    total = sum(getattr(event, attribute) for event in events) / 1e6
    return "\n".join([f"{seconds:.3f} s per epoch; {total:.3f} s in kernels", *lines[:PROFILE_ROWS]])


REPORTS: dict[str, Callable[[Case], str]] = {
    "operations": describe_operations,
    "precision": describe_precisions,
    "profile": describe_profile,
}


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.steps", description=__doc__)
    names = [*PEER_CASES, *RECIPE_CASES, "cogmen-meld"]
    parser.add_argument("report", choices=REPORTS)
    parser.add_argument("--cases", nargs="+", choices=names, default=names, metavar="CASE")
    add_directory_options(parser, "data")
    parser.add_argument("--fraction", type=float, default=1.0, help="of the dialogues (1)")
    arguments = parser.parse_args()
    cases = create_cases(arguments.data, arguments.fraction, get_default_device())
    for name in arguments.cases:
        print(f"{name}: {REPORTS[arguments.report](cases[name])}", flush=True)


if __name__ == "__main__":
    main()
