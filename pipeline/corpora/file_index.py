"""Locating a corpus's files at any depth below its root directory."""

import os
import re
from pathlib import Path

from pipeline.errors import UserError


class FileIndex:
    """The relative POSIX paths of the files under a corpus root, without hidden ones such as `._*` stubs."""

    def __init__(self, root: str) -> None:
        self.root = Path(root)
        if not self.root.is_dir():
            raise UserError(
                f"The corpus {root} is not a directory, or is a broken link. Link it with "
                "`erc use RECIPE --root DIR`. To train on stored features without it, run `erc retrain`."
            )
        self.paths = sorted(self._list_files())

    def _list_files(self) -> list[str]:
        """Return the relative paths of all visible files. A symlinked subdirectory is an error."""
        paths = []
        for parent, subdirectories, file_names in os.walk(self.root):
            subdirectories[:] = [name for name in subdirectories if not name.startswith((".", "__MACOSX"))]
            for subdirectory in (Path(parent, name) for name in subdirectories):
                if subdirectory.is_symlink():
                    raise UserError(
                        f"{subdirectory} is a link to a directory, so changes in it would not be tracked. "
                        "Move that directory into the corpus, or copy it as hard links with `cp -rl`."
                    )
            prefix = "".join(f"{part}/" for part in Path(parent).relative_to(self.root).parts)
            paths += [prefix + name for name in file_names if not name.startswith((".", "~$"))]
        return paths

    def find_files(self, pattern: str) -> list[re.Match[str]]:
        """Match the regex `pattern` against the trailing components of each path, ignoring case.

        Returns a match per matching file, whose `.string` is the path.
        """
        search = re.compile(f"(?:^|/){pattern}$", re.IGNORECASE).search
        return [match for path in self.paths if (match := search(path))]

    def index_files(self, pattern: str) -> dict[str, str]:
        """Map the groups of `pattern`, joined by slashes, to the path of the one file that matches them."""
        paths_by_key: dict[str, str] = {}
        for match in self.find_files(pattern):
            other_path = paths_by_key.setdefault("/".join(match.groups()), match.string)
            if other_path != match.string:
                raise UserError(f"{self.root} holds both {other_path} and {match.string}. Keep one of them.")
        return paths_by_key

    def find_single_file(self, pattern: str, description: str, remedy: str = "Keep one of them.") -> Path:
        """Return the file that matches `pattern` at the smallest depth.

        The error for no match names the file's `description`, and the error for several ends with `remedy`.
        """
        paths = [match.string for match in self.find_files(pattern)]
        if not paths:
            raise UserError(
                f"{self.root.resolve()} holds no {description}. Check the `--root` given to `erc use`."
            )
        depth = min(path.count("/") for path in paths)
        shallowest_paths = [path for path in paths if path.count("/") == depth]
        if len(shallowest_paths) > 1:
            raise UserError(
                f"{self.root} holds both {shallowest_paths[0]} and {shallowest_paths[1]}. {remedy}"
            )
        return self.root / shallowest_paths[0]

    def select_file(self, name: str | None, pattern: str, description: str) -> Path:
        """Return the file `name`, which is `corpus.file`, or if that is None the one matching `pattern`."""
        if name is None:
            return self.find_single_file(
                pattern, description, "Name the one to read as corpus.file in params.yaml."
            )
        if name not in self.paths:
            raise UserError(
                f"corpus.file is {name!r}, and {self.root} holds no such file. "
                "Give a path relative to that directory."
            )
        return self.root / name

    def get_relative_path(self, path: Path) -> str:
        """Return `path` relative to the root, with forward slashes."""
        return path.relative_to(self.root).as_posix()
