"""Reading third-party `.pt` state dicts without executing code from them."""

import pickle
import zipfile
from pathlib import Path
from types import SimpleNamespace
from typing import IO, Any

import torch

ALLOWED_GLOBALS = {
    ("collections", "OrderedDict"),
    ("torch._utils", "_rebuild_tensor_v2"),
    ("torch._utils", "_rebuild_parameter"),
}


class StateDictUnpickler(pickle.Unpickler):
    """Resolves only `ALLOWED_GLOBALS`. `torch.load` resolves storage types itself."""

    def find_class(self, module: str, name: str) -> Any:
        if (module, name) not in ALLOWED_GLOBALS:
            raise pickle.UnpicklingError(f"it refers to {module}.{name}, which is not part of a state dict")
        return super().find_class(module, name)


def load_restricted_pickle(file: IO[bytes], **options: Any) -> Any:
    return StateDictUnpickler(file, **options).load()


def read_state_dict(path: Path) -> dict[str, torch.Tensor]:
    """Return the tensors in `path`, on the CPU. Raise `ValueError` if it contains other objects."""
    try:
        if zipfile.is_zipfile(path):
            return torch.load(path, "cpu", weights_only=True)
        # facenet-pytorch's files predate the zip format, for which torch 2.16 has no `weights_only` mode.
        pickle_module = SimpleNamespace(
            __name__=__name__, Unpickler=StateDictUnpickler, load=load_restricted_pickle
        )
        return torch.load(path, "cpu", pickle_module, weights_only=False)
    except (pickle.UnpicklingError, EOFError) as error:
        raise ValueError(f"{path} is not a state dict: {error}") from None
