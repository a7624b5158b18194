"""`erc init` and `erc upgrade`: copying the installed version's files into a project."""

import os
import shutil
import subprocess
from pathlib import Path

from erc.launcher import PACKAGE_ROOT, is_project_directory
from erc.manifest import (
    MANIFEST,
    PATTERN_FILES,
    format_manifest,
    get_data_root,
    hash_content,
    read_manifest,
    read_shipped_files,
)
from erc.recipes import RECIPES, read_recipe, replace_sections
from pipeline.errors import UserError
from pipeline.formats.outputs import check_output_path, write_output
from stages.common.paths import PARAMS

COMMIT_COMMAND = "git add --all && git commit"
DVC_CONFIG = "[core]\n    analytics = false\n    check_update = false\n"
# No recipe has this section, so that `erc use` never resets `score_test`.
REPORT = """report:
  title: Emotion recognition in conversation
  # Set this to false while you tune settings, so that none is selected on the test split.
  score_test: true
  # Slow analyses: umap, masking.
  analyses: []
"""


def create_project(directory: Path) -> str:
    """Create a project with the demo's params in the absent or empty `directory`, and return a summary."""
    if (resolved := directory.resolve()).exists() and (not resolved.is_dir() or any(resolved.iterdir())):
        raise UserError(f"{directory} exists and is not an empty directory. Pass a new path.")
    if not shutil.which("git"):
        raise UserError("DVC needs git, which is not installed.")
    shipped = read_shipped_files()
    for path, content in (shipped | {MANIFEST.name: format_manifest(shipped)}).items():
        (directory / path).parent.mkdir(parents=True, exist_ok=True)
        (directory / path).write_bytes(content)
    # A checkout's params.yaml may have been edited, so only the comments between its sections are kept.
    sections = read_recipe("demo", directory / RECIPES) | {"report": REPORT}
    params = replace_sections((get_data_root() / PARAMS).read_text(encoding="utf-8-sig"), sections)
    (directory / PARAMS).write_text(params, encoding="utf-8")
    (directory / ".dvc/config").write_text(DVC_CONFIG)
    subprocess.run(["git", "init", "--quiet"], cwd=directory, check=True)
    return f"Created the project {directory} with the demo recipe. In it, run: dvc repro"


def upgrade_project() -> str:
    """Upgrade the project in the working directory, and return a summary. All checks precede any write."""
    check_upgradable()
    previous_hashes, shipped = read_manifest(), read_shipped_files()
    existing = {
        path: Path(path).read_bytes() for path in sorted({*previous_hashes, *shipped}) if Path(path).is_file()
    }
    edited = [
        path
        for path, content in existing.items()
        if content != shipped.get(path) and hash_content(content) != previous_hashes.get(path)
    ]
    check_name_conflicts(edited, shipped, previous_hashes)
    contents = shipped | {MANIFEST.name: format_manifest(shipped)}
    for path in set(edited) & set(PATTERN_FILES):
        contents[path] = append_missing_lines(existing[path], shipped[path])
        edited.remove(path)
    if untracked := sorted(set(edited) - set(run_git("ls-files", "-z").split("\0"))):
        raise UserError(
            f"Git ignores these edited files, so their edits would be lost: {', '.join(untracked)}. "
            "Commit them with `git add --force`, or move them."
        )

    changed = [
        path
        for path, content in contents.items()
        if not Path(path).is_file() or Path(path).read_bytes() != content
    ]
    obsolete = [path for path in existing if path not in shipped]
    if not changed and not obsolete:
        return "This project already holds the installed version."
    for path in [*changed, *obsolete]:
        check_output_path(Path(path), overwrite=True)
    for path in obsolete:
        remove_file(Path(path))
    for path in changed:
        write_output(Path(path), contents[path], overwrite=True)

    lines = [f"Wrote {len(changed)} files and removed {len(obsolete)}."]
    if edited:
        lines.append("You had edited these shipped files. `git show HEAD:./PATH` prints your version:")
        lines += [f"  {path} ({'replaced' if path in shipped else 'removed'})" for path in edited]
    return "\n".join([*lines, f"Next: {COMMIT_COMMAND}, then dvc repro"])


def run_git(*arguments: str) -> str:
    """Return the output of `git <arguments>`."""
    if not shutil.which("git"):
        raise UserError("`erc upgrade` needs git, which is not installed.")
    result = subprocess.run(["git", *arguments], capture_output=True)
    if result.returncode:
        raise UserError(f"`erc upgrade` needs a git repository. {os.fsdecode(result.stderr).strip()}")
    return os.fsdecode(result.stdout)


def check_upgradable() -> None:
    """Require a project made by `erc init`, with a clean git tree from which the upgrade can be undone."""
    if not is_project_directory():
        raise UserError("There is no project here. Run `erc upgrade` in a directory created by `erc init`.")
    if Path("erc/__init__.py").exists() and not MANIFEST.exists():
        raise UserError(f"There is no {MANIFEST}, so this is a clone. Run `git pull`, then `make install`.")
    if PACKAGE_ROOT.samefile("."):
        raise UserError("This is the project's own copy of `erc`. Run the installed command: `erc upgrade`.")
    if changes := run_git("status", "--porcelain", "--untracked-files=normal", ".").splitlines():
        raise UserError(
            f"`erc upgrade` needs a clean git tree, and `git status` lists {changes[0][3:]} "
            f"(1 of {len(changes)}). `erc init` makes no commit. Run: {COMMIT_COMMAND}"
        )


def check_name_conflicts(
    edited: list[str], shipped: dict[str, bytes], previous_hashes: dict[str, str]
) -> None:
    """Reject a user's file that has the path, or the module name, of a newly shipped file."""
    conflicts = [path for path in edited if path not in previous_hashes]
    for path in map(Path, shipped.keys() - previous_hashes.keys()):
        if path.suffix == ".py":
            is_package = path.name == "__init__.py"
            shadowing_path = (
                path.parent.with_suffix(".py") if is_package else path.with_suffix("") / "__init__.py"
            )
            if shadowing_path.exists() and shadowing_path.as_posix() not in previous_hashes:
                conflicts.append(shadowing_path.as_posix())
    if conflicts:
        raise UserError(
            f"The installed version ships files with the names of your own: {', '.join(sorted(conflicts))}. "
            "Rename yours with `git mv`, update the params that name them, and commit."
        )


def append_missing_lines(content: bytes, shipped_content: bytes) -> bytes:
    """Merge a file such as .gitignore: without the user's patterns, the next commit could add a corpus."""
    lines = content.splitlines()
    missing_lines = [line for line in shipped_content.splitlines() if line and line not in lines]
    return b"\n".join([*lines, *missing_lines, b""]) if missing_lines else content


def remove_file(path: Path) -> None:
    """Remove `path` and each parent directory that then holds only bytecode."""
    path.unlink()
    for directory in path.parents[:-1]:
        if any(child.name != "__pycache__" for child in directory.iterdir()):
            break
        shutil.rmtree(directory)
