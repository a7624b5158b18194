"""Feature files: one vector per utterance, or the reason why there is none."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import numpy as np
from safetensors import SafetensorError, safe_open
from safetensors.numpy import save

from pipeline.errors import StaleArtifactError, UserError
from pipeline.formats.header import METADATA_KEY, dump_header, load_header

MODALITIES = ("text", "audio", "video")
CONSTANT_TOLERANCE = 1e-5  # relative; covers float32 rounding that varies with the batch

ExtractionResult = np.ndarray | str
"""An extractor's output for one utterance: an array, or the reason why there is none."""


@dataclass(frozen=True)
class Features:
    """The feature vectors of N utterances in one modality."""

    ids: list[str]
    values: np.ndarray  # float32 [N, D]; zero where absent
    present: np.ndarray  # bool [N]
    reasons: dict[str, str]  # by id, for each absent utterance
    extractor: dict[str, Any]  # the extractor's settings, and the model's revision and precision

    @classmethod
    def from_results(
        cls, ids: Sequence[str], results: Iterable[tuple[str, ExtractionResult]], extractor: dict[str, Any]
    ) -> Self:
        """Collect (id, result) pairs, given in any order, into rows in the order of `ids`."""
        row_by_id = {utterance_id: row for row, utterance_id in enumerate(ids)}
        values = np.zeros((len(ids), 0), np.float32)
        present = np.zeros(len(ids), bool)
        reasons = {}
        for utterance_id, result in results:
            if isinstance(result, str):
                reasons[utterance_id] = result
            elif not np.isfinite(result).all():
                reasons[utterance_id] = "not finite"
            else:
                if not values.size:
                    values = np.zeros((len(ids), len(result)), np.float32)
                row = row_by_id[utterance_id]
                values[row], present[row] = result, True
        return cls(list(ids), values, present, reasons, extractor)

    def check_variation(self, name: str) -> None:
        """Raise `UserError` for the params entry `name` if it has several vectors and all are equal."""
        vectors = self.values[self.present]
        if len(vectors) > 1 and (np.ptp(vectors, axis=0) <= CONSTANT_TOLERANCE * np.abs(vectors[0])).all():
            source = ", ".join(
                f"{key}={self.extractor[key]!r}" for key in ("extractor", "model") if key in self.extractor
            )
            raise UserError(
                f"{name} ({source}) gives the same vector for all {len(vectors):,} utterances. Either their "
                "inputs are identical, or the extractor ignores its input. "
                f"Check the corpus, choose another model, or remove {name} from params.yaml."
            )

    def write(self, path: Path) -> None:
        path.parent.mkdir(parents=True, exist_ok=True)
        header = dump_header({"ids": self.ids, "reasons": self.reasons, "extractor": self.extractor})
        # `save_file` would report a full disk as a `SafetensorError` instead of an `OSError`.
        path.write_bytes(save({"values": self.values, "present": self.present}, header))

    @classmethod
    def read(cls, path: Path, ids: Sequence[str]) -> Self:
        """Read `path`. Raise `StaleArtifactError` if it is unreadable or its utterances are not `ids`."""
        try:
            with safe_open(path, "numpy") as file:
                header = load_header((file.metadata() or {}).get(METADATA_KEY), path)
                values, present = file.get_tensor("values"), file.get_tensor("present")
        except (SafetensorError, FileNotFoundError) as error:
            raise StaleArtifactError(f"{path} cannot be read ({error}).") from None
        if header["ids"] != list(ids):
            raise StaleArtifactError(
                f"{path} was made for other utterances ({len(header['ids']):,}) than those in the "
                f"utterance table ({len(ids):,})."
            )
        return cls(header["ids"], values, present, header["reasons"], header["extractor"])
