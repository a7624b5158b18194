"""The console script. It runs the project's own copy of `erc`, which matches its `pipeline` and `stages`.

The only contract between versions is that a project's `erc/__main__.py` runs the command in `sys.argv`.
"""

import runpy
import sys
from pathlib import Path

PACKAGE_ROOT = Path(__file__).resolve().parent.parent
ENTRY_POINT = Path("erc/__main__.py")
FIRST_RELEASE_MARKER = Path("stages/study.py")  # A project made by 0.1.0 has this file, and no `erc/`.
INSTALLATION_COMMANDS = ("init", "upgrade")  # They copy the installed version's files.


def main() -> None:
    """Run the command in `sys.argv` with the working directory's `erc`, or else with the installed one."""
    arguments = sys.argv[1:]
    command = arguments[0] if arguments else None
    if command not in INSTALLATION_COMMANDS and is_project_directory():
        if ENTRY_POINT.exists():
            sys.path.insert(0, str(Path.cwd()))
            for module_name in [name for name in sys.modules if name.partition(".")[0] == "erc"]:
                del sys.modules[module_name]
        elif arguments and not {"-h", "--help"} & set(arguments):
            sys.exit(
                "error: This project holds the code of an earlier erc-pipeline, which the installed `erc` "
                "cannot run. Commit your work, then run `erc upgrade`. It keeps your params, plugins and "
                "results."
            )
    runpy.run_module("erc", run_name="__main__")


def is_project_directory() -> bool:
    """Return whether the working directory is a project or a clone, of any version."""
    return FIRST_RELEASE_MARKER.exists() or (ENTRY_POINT.exists() and Path("dvc.yaml").exists())
