"""The examples of docs/extending.md, run verbatim."""

import re
from importlib import import_module

import numpy as np
import pandas as pd
import pytest
from ruamel.yaml import YAML

from pipeline.extractors.extract import ExtractionContext, ExtractionInputs, extract_features
from pipeline.formats.crops import Crops
from pipeline.formats.jpeg import encode_crops
from pipeline.formats.tables import read_table
from pipeline.settings import parse_settings
from tests.conftest import ROOT
from tests.support.corpus_files import write_file
from tests.support.encoders import CROPS

PAGE = (ROOT / "docs/extending.md").read_text()
EXAMPLES = dict(re.findall(r"```python\n# (\S+)\n(.*?)```", PAGE, re.DOTALL))
ENTRIES = YAML(typ="safe").load(re.search(r"```yaml\n(.*?)```", PAGE, re.DOTALL)[1])


def test_documented_corpus_extractor_and_network_plugins_run(demo_copy):
    for path, code in EXAMPLES.items():
        write_file(demo_copy / path, code)
    demo_copy.set_params(
        {"audio.loud": ENTRIES["audio"]["loud"], "runs.mine": ENTRIES["runs"]["mine"] | {"epochs": 2}}
    )
    assert demo_copy.run_repro("evaluate@mine") == {"audio@loud", "train@mine", "evaluate@mine"}
    assert demo_copy.read_json("reports/mine/metrics.json")["test"]["accuracy"]["mean"] > 0
    demo_copy.run("erc", "predict", "models/mine", "demo/utterances.csv", "-o", "out.json")
    assert len(demo_copy.read_json("out.json")["utterances"]) == len(
        read_table(demo_copy / "features/utterances.parquet")
    )

    for index in range(5):
        write_file(
            demo_copy / f"data/plays/act{index}.play", "Ann|happy|Good morning.\nBo|sad|Is it | though?\n"
        )
    demo_copy.set_params({"corpus": ENTRIES["corpus"]})
    assert demo_copy.run_repro("label") == {"prepare", "label"}
    assert list(read_table(demo_copy / "features/utterances.parquet")["text"][:2]) == [
        "Good morning.",
        "Is it | though?",
    ]


@pytest.mark.parametrize(("modality", "feature_dim"), [("text", 384), ("video", 512)])
def test_documented_neural_extractor_runs(tmp_path, monkeypatch, cache, modality, feature_dim):
    [entry] = ENTRIES[modality].values()
    package, filename = import_module(f"pipeline.extractors.{modality}"), f"{entry['extractor']}.py"
    write_file(tmp_path / filename, EXAMPLES[f"pipeline/extractors/{modality}/{filename}"])
    monkeypatch.setattr(package, "__path__", [*package.__path__, str(tmp_path)])
    module = import_module(f"{package.__name__}.{entry['extractor']}")
    utterances = pd.DataFrame({"id": ["a", "b", "c"], "dialogue": "d", "text": ["Hello.", "Oh no!", ""]})
    inputs = ExtractionInputs(utterances, crops_path=tmp_path / "crops.parquet")
    crops = {"a": encode_crops(list(CROPS[:2])), "b": encode_crops(list(CROPS[2:])), "c": "no face"}
    Crops(inputs.crops_path).write(crops.items(), {})
    settings = parse_settings(module.Settings, entry, modality)
    features = extract_features(modality, settings, inputs, ExtractionContext(cache))
    assert features.values.shape == (3, feature_dim) and features.present.tolist() == [True, True, False]
    assert not np.allclose(*features.values[:2])
