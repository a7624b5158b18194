"""dvc.yaml against the source: each stage declares its fingerprint files and the params that it reads."""

import ast
import re
from pathlib import Path

import pytest
from ruamel.yaml import YAML

from pipeline.runtime.fingerprints import get_import_graph
from stages.code import FOREACH_STAGES, SINGLE_STAGES
from tests.conftest import ROOT

STAGES = {
    name: stage.get("do", stage) for name, stage in YAML(typ="safe").load(ROOT / "dvc.yaml")["stages"].items()
}
del STAGES["code"]
# function that reads params -> its arguments that are keys
KEY_ARGUMENTS = {
    "get_param": slice(None),
    "load_settings": slice(1, None),
    "load_configured_plugin": slice(2, None),
    "write_features": slice(2),
}


def test_code_stage_covers_every_other_stage():
    assert {*SINGLE_STAGES, *FOREACH_STAGES} == set(STAGES)


@pytest.mark.parametrize("stage", STAGES)
def test_stage_depends_on_its_own_fingerprint_files(stage):
    name = stage + "@${key}" * (stage in FOREACH_STAGES)
    declared = [
        path for path in STAGES[stage]["deps"] if path.startswith((".fingerprints", "pipeline", "stages"))
    ]
    assert declared == [f".fingerprints/{name}", f".fingerprints/libraries/{name}"]


def iterate_param_keys(file):
    """Yield the dotted key of each param that a stage's own `file` reads."""
    for node in ast.walk(ast.parse(file.read_text())):
        if isinstance(node, ast.Call) and (function_name := ast.unparse(node.func)) in KEY_ARGUMENTS:
            yield ".".join(
                key.value if isinstance(key, ast.Constant) else "${key}"
                for key in node.args[KEY_ARGUMENTS[function_name]]
            )


@pytest.mark.parametrize("stage", STAGES)
def test_stage_declares_exactly_the_params_that_it_reads(stage):
    assert set(iterate_param_keys(ROOT / f"stages/{stage}.py")) == set(STAGES[stage]["params"])
    modules = get_import_graph().compute_fingerprint([f"stages.{stage}"]).sources.keys() - {
        "stages.common.params",
        "stages.common.paths",
    }
    files = filter(Path.is_file, map(get_import_graph().locate_module, modules))
    assert not [file for file in files if re.search(r"read_params|PARAMS|YAML", file.read_text())]
