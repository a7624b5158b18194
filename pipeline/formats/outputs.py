"""Validation and atomic writing of user-specified output paths, which protects existing files."""

import os
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

from pipeline.errors import UserError
from pipeline.formats.files import write_atomically


def resolve_output_path(path: Path) -> Path:
    """Resolve the parent of `path`, which need not exist. A symlink in the last component is kept."""
    return Path(os.path.realpath(path.parent), path.name)


def check_output_path(path: Path, input_paths: Iterable[Path] = (), *, overwrite: bool) -> None:
    """Raise `UserError` if `path` is unwritable, is in `input_paths`, or exists without `overwrite`."""
    resolved_path = resolve_output_path(path)
    with translate_write_errors(path):
        try:
            resolved_path.lstat()
        except FileNotFoundError:
            pass
        else:
            if resolved_path.exists() and any(
                map(resolved_path.samefile, filter(os.path.exists, input_paths))
            ):
                raise UserError(f"{path} is an input file. Choose another output path.")
            if resolved_path.is_dir():
                raise UserError(f"{path} is a directory. Choose another output path.")
            if not overwrite:
                raise UserError(
                    f"{path} exists. Choose another output path, "
                    "or replace the file with --force (`overwrite=True` in Python)."
                )
        # Only creating a file detects read-only mounts, access control lists and dangling symlinks.
        tempfile.TemporaryFile(dir=next(filter(os.path.lexists, resolved_path.parents))).close()


def write_output(path: Path, content: bytes, input_paths: Iterable[Path] = (), *, overwrite: bool) -> None:
    """Check `path` with `check_output_path`, and write `content` to it atomically."""
    check_output_path(path, input_paths, overwrite=overwrite)
    with translate_write_errors(path), write_atomically(resolve_output_path(path)) as temporary_path:
        temporary_path.write_bytes(content)


@contextmanager
def translate_write_errors(path: Path) -> Iterator[None]:
    """Convert an `OSError` to a `UserError` that names `path` instead of a temporary file."""
    try:
        yield
    except OSError as error:
        raise UserError(f"{path} cannot be written: {error.strerror or error}.") from None
