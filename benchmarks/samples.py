"""The real utterances that extractors are measured on."""

from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    import pandas as pd


@dataclass(frozen=True)
class Sample:
    root: Path  # of a corpus that is laid out like MELD
    splits: tuple[str, ...]
    media: bool
    fraction: float = 1.0

    def read_utterances(self) -> "pd.DataFrame":
        """Return the utterance table's rows, each with its label and split."""
        from pipeline.corpora import meld
        from pipeline.corpora.corpus import build_tables

        settings = meld.Settings(format="meld", root=str(self.root), media=self.media)
        utterances, annotations = build_tables(meld.read(settings), settings)
        selected = utterances.join(annotations[["label", "split"]])[annotations["split"].isin(self.splits)]
        return selected.head(max(1, round(self.fraction * len(selected))))

    def list_clips(self) -> list[Path]:
        return [self.root / path for path in self.read_utterances()["video"]]
