"""The process setup, logging and error reporting of every stage and `erc` command."""

import atexit
import gc
import io
import logging
import os
import sys
from collections.abc import Callable
from types import TracebackType
from typing import Any

from pipeline.errors import StaleArtifactError, UserError


def run_main(main: Callable[..., None], *arguments: Any) -> None:
    """Configure the process and call `main(*arguments)`. `UserError` and `OSError` print no traceback."""
    configure_process()
    logger = logging.getLogger("pipeline")
    logger.handlers = [ConsoleHandler()]
    logger.setLevel(logging.INFO)
    try:
        main(*arguments)
    except StaleArtifactError as error:
        sys.exit(f"error: {error} Run `dvc repro` or `dvc pull` in the project.")
    except (UserError, OSError) as error:
        sys.exit(f"error: {error}")


def configure_process() -> None:
    """Apply the process-wide settings, which must precede the import of torch and transformers."""
    sys.excepthook = print_exception
    os.environ.setdefault("HF_HUB_DISABLE_TELEMETRY", "1")
    if isinstance(sys.stdout, io.TextIOWrapper):  # Messages quote names that the locale may not encode.
        sys.stdout.reconfigure(errors="backslashreplace")
    # torch and transformers allocate half a million long-lived objects. Full garbage collections, during
    # their import and again at exit, take a fifth of a short stage's time.
    gc.set_threshold(*gc.get_threshold()[:2], 1_000)
    atexit.register(skip_final_collection)


def skip_final_collection() -> None:
    if "triton" not in sys.modules:  # Its bindings report frozen objects as leaks.
        gc.freeze()


def print_exception(
    error_class: type[BaseException], error: BaseException, traceback: TracebackType | None
) -> None:
    """The `sys.excepthook`. It omits the traceback of a `KeyboardInterrupt`."""
    if error_class is KeyboardInterrupt:
        print("interrupted", file=sys.stderr)
    else:
        sys.__excepthook__(error_class, error, traceback)


class ConsoleHandler(logging.Handler):
    """Prints each record as a plain line above any progress bar: INFO to stdout, warnings to stderr."""

    def emit(self, record: logging.LogRecord) -> None:
        from tqdm import tqdm

        stream = sys.stderr if record.levelno >= logging.WARNING else sys.stdout
        tqdm.write(self.format(record), file=stream)
        stream.flush()
