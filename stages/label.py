"""Compute the task's labels and splits from the annotations."""

from pipeline.formats.tables import read_table, write_table
from pipeline.tasks.definitions import TaskSettings, create_labels
from stages.common import paths
from stages.common.params import load_settings
from stages.common.runner import run_main


def main() -> None:
    settings = load_settings(TaskSettings, "task")
    labels, header, notes = create_labels(read_table(paths.ANNOTATIONS), settings)
    write_table(paths.LABELS, labels, **header)
    print("\n".join(notes))


if __name__ == "__main__":
    run_main(main)
