"""The `report` section of the params."""

from dataclasses import dataclass
from typing import Literal

from pipeline.settings import Strict


@dataclass(frozen=True, kw_only=True)
class ReportSettings(Strict):
    title: str = "Emotion recognition in conversation"
    score_test: bool = True
    analyses: tuple[Literal["umap", "masking"], ...] = ()  # optional, because they are slow

    @property
    def splits(self) -> tuple[str, ...]:
        """The splits to score. Plots and analyses use the last one."""
        return ("dev", "test") if self.score_test else ("dev",)
