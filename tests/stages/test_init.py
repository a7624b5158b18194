"""`erc init` from a wheel and from a git URL."""

import os
import shutil
import subprocess
import sys
import sysconfig
import venv
from pathlib import Path

from tests.conftest import ROOT
from tests.support.projects import DEMO_OVERRIDES, Project


def install_and_create_project(directory, source):
    """Install `source` in a new virtual environment that shares our dependencies, and run its `erc init`."""
    venv.create(directory)
    pip = [sys.executable, "-m", "pip", "--quiet", "--python", directory / "bin/python"]
    subprocess.run([*pip, "install", "--no-deps", source], check=True)
    [packages] = directory.glob("lib/*/site-packages")
    (packages / "shared.pth").write_text(sysconfig.get_path("purelib"))
    subprocess.run([directory / "bin/erc", "init", directory / "project"], check=True, cwd=directory)
    return Project(directory / "project")


def test_wheel_and_git_installs_reproduce_the_demo_byte_for_byte(demo, tmp_path):
    list_command = ["git", "ls-files", "--cached", "--others", "--exclude-standard"]
    for name in subprocess.check_output(list_command, cwd=ROOT, text=True).splitlines():
        (tmp_path / "source" / name).parent.mkdir(parents=True, exist_ok=True)
        if (ROOT / name).exists():
            shutil.copy(ROOT / name, tmp_path / "source" / name)
    source = Project(tmp_path / "source")
    source.run("git", "init")
    source.commit()
    source.run("python", "-m", "pip", "wheel", "--no-deps", "--wheel-dir", tmp_path, ".")
    from_wheel = install_and_create_project(tmp_path / "wheel", next(tmp_path.glob("*.whl")))
    from_git = install_and_create_project(tmp_path / "git", f"git+{source.directory.as_uri()}")
    patterns = ("[!.]*", "[!.]*/**/*", ".dvc/*", ".*ignore", ".gitattributes")
    from_checkout = Project(tmp_path / "from checkout")
    assert (
        from_wheel.hash_files(*patterns)
        == from_git.hash_files(*patterns)
        == from_checkout.hash_files(*patterns)
    )

    from_wheel.set_params(DEMO_OVERRIDES)
    path = os.pathsep.join(
        [str(tmp_path / "wheel/bin"), str(Path(sys.executable).parent), os.environ["PATH"]]
    )
    assert from_wheel.run_repro(PATH=path, ERC_WORKERS="1") == set(demo.read_json("stages.json"))
    assert from_wheel.hash_files() == demo.hash_files()


def test_init_rejects_nonempty_directory(tmp_path):
    project = Project(tmp_path / "project")
    before = project.hash_files("**/*")
    assert "is not an empty directory" in project.run("erc", "init", ".", fails=True)
    assert project.hash_files("**/*") == before
