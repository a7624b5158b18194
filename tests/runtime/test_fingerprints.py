"""The fingerprint function, on small projects."""

import py_compile
import sys
from importlib.metadata import version
from importlib.util import module_from_spec, spec_from_file_location

import pytest

from pipeline.runtime.fingerprints import ImportGraph
from pipeline.runtime.fingerprints.libraries import get_library_versions
from pipeline.runtime.fingerprints.syntax import summarize_module


@pytest.fixture
def compute_fingerprint(tmp_path):
    """Return a function that writes `files` and returns the fingerprint of `plugins.main`."""

    def write_and_compute(files):
        for name, content in files.items():
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_text(content, encoding="utf-8", newline="")
        return ImportGraph(tmp_path).compute_fingerprint(["plugins.main"])

    return write_and_compute


@pytest.mark.parametrize(
    ("source", "helper"),
    [
        ("from plugins.helper import GAIN", "plugins/helper.py"),
        ("from plugins import helper", "plugins/helper.py"),
        ("import plugins.helper as other", "plugins/helper.py"),
        ("from . import helper", "plugins/helper.py"),
        ("from .helper import *", "plugins/helper.py"),
        ("from .nested import GAIN", "plugins/nested/__init__.py"),
        ("from .nested.helper import GAIN", "plugins/nested/__init__.py"),
        ("def get_gain():\n    from .helper import GAIN", "plugins/helper.py"),
        ("import importlib\nimportlib.import_module('plugins.helper')", "plugins/helper.py"),
        ("import top_level_helper", "top_level_helper.py"),
        ("from namespace_package.helper import GAIN", "namespace_package/helper.py"),
        ("import plugins.main", "plugins/__init__.py"),
    ],
)
def test_imported_constant_changes_fingerprint(compute_fingerprint, source, helper):
    before = compute_fingerprint({"plugins/__init__.py": "", "plugins/main.py": source, helper: "GAIN = 1"})
    assert compute_fingerprint({helper: "GAIN = 100"}).sources != before.sources


def test_helper_on_sys_path_is_followed_transitively(compute_fingerprint, tmp_path, monkeypatch):
    files = {
        "plugins/main.py": "import outer",
        "lib/outer.py": "import inner",
        "lib/inner.py": "import numpy",
    }
    compute_fingerprint(files)
    monkeypatch.syspath_prepend(tmp_path / "lib")
    result = compute_fingerprint({})
    assert list(result.sources) == ["inner", "outer", "plugins", "plugins.main"]
    assert result.libraries == {"numpy": version("numpy")}


def test_loaded_helper_outside_sys_path_is_followed(compute_fingerprint, tmp_path, monkeypatch):
    """An editable install is found through an import hook."""
    compute_fingerprint({"plugins/main.py": "import editable_helper", "elsewhere/helper.py": "GAIN = 1"})
    spec = spec_from_file_location("editable_helper", tmp_path / "elsewhere/helper.py")
    monkeypatch.setitem(sys.modules, "editable_helper", module_from_spec(spec))
    assert "editable_helper" in compute_fingerprint({}).sources


@pytest.mark.parametrize(
    "source",
    [
        '"""Module."""\n# Comment\ndef scale(x):\n    """Function."""\n    return x * 2  # é\n',
        "\ufeffdef scale(\r\n\tx,\r\n):\r\n\r\n\treturn (x*2)\r\n",
        "def scale(x):\n    return x * 2\nif TYPE_CHECKING:\n    import torch\n",
    ],
    ids=["comments and docstrings", "formatting", "imports for type checking"],
)
def test_edit_without_effect_keeps_fingerprint(compute_fingerprint, source):
    before = compute_fingerprint({"plugins/main.py": "def scale(x):\n    return x * 2\n"})
    assert compute_fingerprint({"plugins/main.py": source, "plugins/unused.py": "GAIN = 1"}) == before


def test_similar_programs_have_distinct_hashes():
    sources = [f"x = {value}" for value in ("1", "1.0", "True", "'1'", "b'1'", "0", "''", "None", "[]", "()")]
    sources += ["x = {**a}", "x = {None: a}", "x[1:]", "x[:1]", "def f(*, a=1, b): 0", "def f(*, a, b=1): 0"]
    sources += [
        "if a:\n f()\n g()",
        "if a:\n f()\ng()",
        "if a: pass\nelse: f()",
        "if a: f()",
        "x = (",
        "x = [",
    ]
    assert len({summarize_module(source.encode(), "").digest for source in sources}) == len(sources)


def test_hash_is_independent_of_python_version():
    """The suite runs on several versions, whose `ast.dump` differs."""
    source = b"def scale[T](x: T, *, by=2) -> str:\n    return f'{x * by!r:>4}'\nclass A(B): y = None\n"
    assert summarize_module(source, "").digest == "998c961570b16f0924efd5280cc5d5d2"


def test_data_files_count_for_module_that_uses_its_path(compute_fingerprint, tmp_path):
    without_path = compute_fingerprint({"plugins/main.py": "GAIN = 1", "plugins/templates/page.html": "a"})
    assert compute_fingerprint({"plugins/templates/page.html": "b"}) == without_path
    before = compute_fingerprint({"plugins/main.py": "DIRECTORY = __file__"})
    py_compile.compile(tmp_path / "plugins/main.py")
    assert compute_fingerprint({"plugins/.DS_Store": "x", "plugins/templates/page.html~": "a"}) == before
    assert compute_fingerprint({"plugins/templates/page.html": "c"}) != before


def test_top_level_module_depends_only_on_files_in_its_string_literals(compute_fingerprint):
    files = {"plugins/main.py": "import words", "words.py": "open(Path(__file__).parent / 'words.txt')"}
    before = compute_fingerprint(files | {"words.txt": "a"})
    assert compute_fingerprint({"dvc.lock": "changed", "features/text.safetensors": "changed"}) == before
    assert compute_fingerprint({"words.txt": "b"}) != before


def test_libraries_are_imported_declared_or_indirect(compute_fingerprint):
    source = (
        "import os, cv2, pandas, not_installed\nclass Extractor:\n    libraries = ('sentence-transformers',)"
    )
    result = compute_fingerprint(
        {"plugins/main.py": source, "cv2/notes.txt": "A directory shadows no library."}
    )
    expected = ("opencv-python-headless", "sentence-transformers", "tokenizers", "torch", "transformers")
    assert tuple(result.libraries) == expected
    assert list(result.sources) == ["plugins", "plugins.main"]


def test_build_label_is_not_part_of_version(tmp_path, monkeypatch):
    (directory := tmp_path / "built_library-1.2+cpu.dist-info").mkdir()
    (directory / "METADATA").write_text("Name: built_library\nVersion: 1.2+cpu\n")
    monkeypatch.syspath_prepend(tmp_path)
    assert get_library_versions(["built_library"]) == {"built-library": "1.2"}
