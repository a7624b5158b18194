"""`python -m stages STAGE [ENTRY]`, the command of every stage in dvc.yaml."""

import os
import sys
from importlib import import_module
from importlib.util import find_spec

from pipeline.errors import UserError
from stages.common.runner import run_main


def run_stage(name: str = "", *arguments: str) -> None:
    """Import `stages.<name>`, which takes seconds and so follows the runner's setup, and call its `main`."""
    if not (name.isidentifier() and find_spec(f"stages.{name}")):
        raise UserError(f"STAGE is {name!r}. Run `python -m stages STAGE [ENTRY]` with a stage of dvc.yaml.")
    if dvc_stage_name := os.environ.get("DVC_STAGE"):
        from stages.code import refresh_fingerprint

        refresh_fingerprint(dvc_stage_name)
    import_module(f"stages.{name}").main(*arguments)


if __name__ == "__main__":
    run_main(run_stage, *sys.argv[1:])
