"""Stubs for testing which stages DVC runs, without the cost of running them."""

from ruamel.yaml import YAML


def stub_commands(project):
    """Replace each command in dvc.yaml except `code` with one that writes new content to its outputs."""
    pipeline = YAML(typ="safe").load(project / "dvc.yaml")
    for name, stage in pipeline["stages"].items():
        if name != "code":
            stage = stage.get("do", stage)
            outputs = [output for key in ("outs", "metrics", "plots") for output in stage.get(key, ())]
            paths = [output if isinstance(output, str) else next(iter(output)) for output in outputs]
            stage["cmd"] = " && ".join(f"mkdir -p $(dirname {path}) && echo [$$] > {path}" for path in paths)
    YAML().dump(pipeline, project / "dvc.yaml")


def fake_library_versions(directory, *distribution_names):
    """Return the environment variables under which each distribution reports the version 999."""
    for name in distribution_names:
        (metadata_directory := directory / f"{name.replace('-', '_')}-999.dist-info").mkdir(parents=True)
        (metadata_directory / "METADATA").write_text(f"Name: {name}\nVersion: 999\n")
        (metadata_directory / "RECORD").write_text("cv2/__init__.py,,\n" * name.startswith("opencv"))
    return {"PYTHONPATH": str(directory)}
