"""The launcher, `erc upgrade`, and `erc.load` beside a module named `pipeline`."""

import json
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from erc.manifest import FIRST_RELEASE_MANIFEST, MANIFEST, format_manifest, hash_content, read_shipped_files
from erc.scaffold import upgrade_project
from pipeline.errors import UserError
from tests.support.corpus_files import write_file
from tests.support.projects import Project

PLUGIN = "from pipeline.corpora.corpus import CorpusSettings as Settings\n"


@pytest.fixture
def project(tmp_path, monkeypatch):
    project = Project(tmp_path / "project")
    monkeypatch.chdir(project.directory)
    return project


def convert_to_first_release_layout():
    """Leave only the paths that 0.1.0 shipped. Those that are no longer shipped get a placeholder."""
    released = json.loads(FIRST_RELEASE_MANIFEST.read_text())
    for path in {*read_shipped_files(), MANIFEST.name} - released.keys():
        Path(path).unlink()
    shutil.rmtree("erc")
    for path in released:
        if not Path(path).exists():
            write_file(Path(path), "# obsolete\n")


def hash_worktree(project):
    return {
        path: digest for path, digest in project.hash_files("**/*").items() if not path.startswith(".git/")
    }


def test_launcher_runs_the_projects_copy_except_for_init_and_upgrade(project):
    write_file(project / "erc/__main__.py", "import sys\nprint('own copy', *sys.argv[1:])\n")
    assert project.run("erc", "use", "demo") == "own copy use demo\n"
    assert "needs a clean git tree" in project.run("erc", "upgrade", fails=True)
    assert "is not an empty directory" in project.run("erc", "init", ".", fails=True)


def test_first_release_project_is_told_to_upgrade_and_then_runs_its_own_plugin(project):
    convert_to_first_release_layout()
    write_file(project / "pipeline/corpora/mine.py", PLUGIN)
    project.set_params(
        {"corpus.format": "mine", "text": {}, "audio": {}, "faces": {}, "video": {}, "runs": {}}
    )
    params = (project / "params.yaml").read_text()
    [message] = project.run("erc", "check", fails=True).splitlines()
    assert "`erc upgrade`" in message and "upgrade" in project.run("erc", "--help")
    project.commit()

    output = project.run("erc", "upgrade")
    assert "pipeline/networks/rows.py (removed)" in output and "demo/media" not in output
    assert not (project / "pipeline/networks/rows.py").exists()
    assert all(
        Path(path).read_bytes() == content
        for path, content in read_shipped_files().items()
        if ".git" not in path
    )
    assert (project / "params.yaml").read_text() == params
    assert "is valid" in project.run("erc", "check")


def test_upgrade_lists_only_edited_files_and_keeps_user_files(project):
    previous_files = {
        "stages/label.py": b"# earlier\n",
        "pipeline/gone/deep/old.py": b"",
        "stages/old.py": b"",
    }
    for path, content in previous_files.items():
        write_file(project / path, content.decode())
    MANIFEST.write_bytes(format_manifest(read_shipped_files() | previous_files))
    own_files = {"recipes/mine.yaml": "extends: demo\n", "pipeline/corpora/mine.py": PLUGIN}
    for path, text in (own_files | {"stages/old.py": "# edit\n", "dvc.yaml": "# edit\n"}).items():
        write_file(project / path, text)
    write_file(project / "pipeline/gone/__pycache__/old.pyc", "")
    write_file(project / ".gitignore", "/private/\n__pycache__/")
    project.commit()

    listed = [line.strip() for line in upgrade_project().splitlines() if line.startswith("  ")]
    assert listed == ["dvc.yaml (replaced)", "stages/old.py (removed)"]
    assert not Path("pipeline/gone").exists() and not Path("stages/old.py").exists()
    assert {path: Path(path).read_text() for path in own_files} == own_files
    assert {"/private/", "__pycache__/", "/data/"} <= set(Path(".gitignore").read_text().splitlines())
    for path in ("dvc.yaml", "stages/label.py"):
        assert Path(path).read_bytes() == read_shipped_files()[path]
        assert json.loads(MANIFEST.read_text())[path] == hash_content(Path(path).read_bytes())
    project.commit()
    assert "already holds the installed version" in upgrade_project()


@pytest.mark.parametrize(
    ("files", "message"),
    [
        ({"stages/code.py": "# mine\n"}, "names of your own: stages/code.py"),
        ({"pipeline/runtime/fingerprints.py": ""}, "names of your own: pipeline/runtime/fingerprints.py"),
        ({"stages/code/__init__.py": ""}, "names of your own: stages/code/__init__.py"),
        ({"dvc.yaml": "# edit\n", ".gitignore": "/dvc.yaml\n"}, "edits would be lost: dvc.yaml"),
        ({"erc": "a file where a package is shipped"}, "cannot be written"),
        ({"erc/__init__.py": ""}, "this is a clone"),
        ({MANIFEST.name: "<<<<<<< HEAD"}, "must map paths"),
    ],
)
def test_rejected_upgrade_changes_nothing(project, files, message):
    convert_to_first_release_layout()
    for path, text in files.items():
        write_file(project / path, text)
    project.commit()
    before = hash_worktree(project)
    with pytest.raises(UserError, match=message):
        upgrade_project()
    assert hash_worktree(project) == before


def test_upgrade_needs_a_project_with_a_clean_tree(project, monkeypatch):
    with pytest.raises(UserError, match="`erc init` makes no commit"):
        upgrade_project()
    project.commit()
    write_file(project / "dvc.yaml", "# edit\n")
    with pytest.raises(UserError, match=r"lists dvc\.yaml \(1 of 1\)"):
        upgrade_project()
    monkeypatch.chdir("demo")
    with pytest.raises(UserError, match="no project here"):
        upgrade_project()


@pytest.mark.parametrize("path", ["pipeline.py", "pipeline/__init__.py"])
def test_load_names_the_module_that_shadows_pipeline(tmp_path, path):
    write_file(tmp_path / path, "print('executed')\n")
    command = [sys.executable, "-c", "import erc; erc.load('model')"]
    result = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert f"ImportError: {tmp_path / path} shadows" in result.stderr and not result.stdout
