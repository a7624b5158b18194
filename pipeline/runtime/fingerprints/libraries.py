"""The installed versions of the libraries that determine a result. None of them is imported."""

from collections.abc import Iterable
from functools import cache
from importlib.metadata import Distribution, distributions

# By import name. These store, transfer, validate or schedule values, and compute none.
IGNORED_LIBRARIES = frozenset(
    {
        *("pandas", "pyarrow", "safetensors", "xxhash", "ruamel", "pydantic", "huggingface_hub"),
        *("loky", "dask", "distributed", "cloudpickle", "psutil", "tqdm", "httpx", "httpx2"),
        "triton",  # It computes, but torch pins its version, and only GPU builds install it.
    }
)
# Libraries that compute part of another's result. Package metadata would add HTTP clients and the like.
INDIRECT_LIBRARIES = {
    "librosa": ("numba", "numpy", "scipy"),
    "sentence_transformers": ("transformers",),
    "transformers": ("tokenizers", "torch"),
    "timm": ("torch",),
    "umap": ("numba", "pynndescent", "sklearn"),
}


def get_library_versions(names: Iterable[str]) -> dict[str, str]:
    """Map import or distribution `names` to `{distribution: version}`, without those not installed."""
    versions: dict[str, str] = {}
    for name in {name.replace("-", "_") for name in names} - IGNORED_LIBRARIES:
        versions |= find_versions(name) | get_library_versions(INDIRECT_LIBRARIES.get(name, ()))
    return dict(sorted(versions.items()))


@cache
def find_versions(name: str) -> dict[str, str]:
    """Return the versions of the providers of `name`, without labels such as `+cpu`, which rerun no stage."""
    providers = [*distributions(name=name)][:1] or [
        distribution
        for distribution, record in read_records()
        if f"\n{name}/" in record or f"\n{name}." in record
    ]
    # Of two installations of one distribution, the first on `sys.path` is imported.
    return {
        provider.name.lower().replace("_", "-"): provider.version.partition("+")[0]
        for provider in reversed(providers)
    }


@cache
def read_records() -> list[tuple[Distribution, str]]:
    """Return each distribution's file list. `packages_distributions` takes far longer to parse them."""
    return [
        (distribution, "\n" + (distribution.read_text("RECORD") or "")) for distribution in distributions()
    ]
