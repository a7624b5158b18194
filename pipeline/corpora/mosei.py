"""The reader for CMU-MOSEI: the CMU release, MMSA's copy, or a flat table.

Each video is a dialogue with one speaker.
"""

import ast
import json
import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path

import h5py
import numpy as np

from pipeline.corpora import table
from pipeline.corpora.constants import MOSEI_EMOTIONS, SPLIT_NAMES
from pipeline.corpora.corpus import Clip, Corpus, Turn
from pipeline.corpora.file_index import FileIndex
from pipeline.errors import UserError, summarize_error
from pipeline.parsing.delimited import read_text
from pipeline.parsing.typed_table import TypedTable

OFFICIAL_COUNTS = {"train": 16327, "dev": 1871, "test": 4662}
RATING_NAMES = ("sentiment", *MOSEI_EMOTIONS)
LABELS_GROUP = "All Labels/data"
PAUSE_TOKEN = re.compile(r"(?:^|\s+)sp(?=\s|$)")  # the forced aligner's mark for a short pause
TIME_TOLERANCE_SECONDS = 0.05  # between a label's times and the transcript's


@dataclass(frozen=True, kw_only=True)
class Settings(table.FileSettings):
    """`file` applies only to MMSA's copy or a flat table."""


@dataclass(frozen=True)
class Segment:
    """One rated segment. `video` is the video id, and `clip` the segment's number within that video."""

    video: str
    clip: str
    text: str
    ratings: dict[str, str | float]
    source: str
    split: str  # empty for a video that is in no fold
    span: Clip  # within the full video
    precut_path: str = ""  # a file with only this segment, if there is one


def read(settings: Settings) -> Corpus:
    """Read the CMU release under `settings.root`, or a table if it has no transcripts or `file` is set."""
    file_index = FileIndex(settings.root)
    corpus = Corpus([], official=OFFICIAL_COUNTS, has_official_splits=True)
    transcript_paths = file_index.index_files(r"Transcript/Segmented/Combined/([^/]+)\.txt")
    if transcript_paths and not settings.file:
        segments = list(read_release_segments(file_index, transcript_paths, corpus.skipped))
    else:
        segment_table = TypedTable(table.find_table(file_index, settings.file), ("video_id", "text"))
        segment_table.check_unquoted_delimiters("text")
        segments = read_table_segments(segment_table, file_index)
    audio_paths = file_index.index_files(r"WAV_16000/([^/]+)\.wav")
    video_paths = file_index.index_files(r"Full/Combined/([^/]+)\.mp4")
    # The clip number breaks ties, and MMSA's copy has no times. Sorting by digit count puts 9 before 10.
    for segment in sorted(
        segments, key=lambda segment: (segment.video, segment.span.start, len(segment.clip), segment.clip)
    ):
        if not segment.split:
            corpus.skipped["segment in no fold"] += 1
            continue
        span = replace(segment.span, start=max(segment.span.start, 0.0))
        video = replace(
            span, path=video_paths.get(segment.video, f"Videos/Full/Combined/{segment.video}.mp4")
        )
        audio = replace(span, path=audio_paths.get(segment.video, video.path))
        if segment.precut_path:  # Label times are reported to be off by minutes in some full videos.
            audio = video = Clip(segment.precut_path)
        corpus.turns.append(
            Turn(
                id=f"{segment.video}_{segment.clip}",
                dialogue=segment.video,
                speaker="speaker",
                text=PAUSE_TOKEN.sub("", segment.text).strip(),
                source=segment.source,
                split=segment.split,
                annotations=segment.ratings,
                audio=audio,
                video=video,
            )
        )
    if negative_count := sum(segment.span.start < 0 for segment in segments if segment.split):
        corpus.notes.append(f"Negative start times clamped to 0: {negative_count:,}")
    return corpus


def read_folds(file_index: FileIndex) -> dict[str, str]:
    """Map each video id to its split, from three lists in JSON or in the SDK's Python file.

    The Python file is parsed, never executed.
    """
    path = file_index.find_single_file(
        r"[^/]*folds\.(?:json|py)", "folds (folds.json, or cmu_mosei_std_folds.py)"
    )
    try:
        if path.suffix.lower() == ".json":
            videos_by_fold = dict(json.loads(read_text(path)))
        else:
            assignments = [node for node in ast.parse(read_text(path)).body if isinstance(node, ast.Assign)]
            videos_by_fold = {
                ast.unparse(node.targets[0]): ast.literal_eval(node.value) for node in assignments
            }
    except (ValueError, SyntaxError, TypeError) as error:
        raise UserError(
            f"{path} must hold three plain lists of video ids: {summarize_error(error)}"
        ) from None
    folds: dict[str, str] = {}
    for fold_name, videos in videos_by_fold.items():
        split = SPLIT_NAMES.get(fold_name.lower().removeprefix("standard_").removesuffix("_fold"))
        if split is None or not isinstance(videos, list):
            raise UserError(f"{path} has {fold_name!r}. It must hold lists named train, valid and test.")
        for video in map(str, videos):
            if folds.setdefault(video, split) != split:
                raise UserError(f"Video {video!r} lies in two splits in {path}: {folds[video]} and {split}.")
    return folds


def read_table_segments(segment_table: TypedTable, file_index: FileIndex) -> list[Segment]:
    """Return a segment for each row of MMSA's `label.csv`, which has no times, or of a flat table."""
    videos, texts = segment_table.get_required_texts("video_id"), segment_table.get_texts("text")
    if split_column := next((name for name in ("mode", "split") if name in segment_table), None):
        splits = segment_table.parse_choices(split_column, {"": "", **SPLIT_NAMES})
    else:
        folds = read_folds(file_index)
        splits = [folds.get(video, "") for video in videos]
    is_mmsa = "start" not in segment_table
    rating_names = ["sentiment"] + [name for name in MOSEI_EMOTIONS if name in segment_table]
    number_columns = [
        "sentiment" if "sentiment" in segment_table else "label",
        *rating_names[1:],
        *([] if is_mmsa else ["start", "end"]),
    ]
    rows = zip(*segment_table.parse_required_numbers(*number_columns), strict=True)
    # A tool that parsed the clip numbers as floats writes clip 3 as 3.0.
    clips = [
        name.removesuffix(".0")
        for name in segment_table.get_required_texts(
            "segment_id" if "segment_id" in segment_table else "clip_id"
        )
    ]
    # A flat table numbers its segments in its own way, so the release's pre-cut clips do not match it.
    precut_paths = file_index.index_files(r"Raw/([^/]+)/([^/]+)\.mp4") if is_mmsa else {}
    return [
        Segment(
            video,
            clip,
            texts[row],
            dict(zip(rating_names, numbers, strict=False)),
            segment_table.get_location(row),
            splits[row],
            Clip() if is_mmsa else Clip("", *numbers[-2:]),
            precut_paths.get(f"{video}/{clip}", f"Raw/{video}/{clip}.mp4") if is_mmsa else "",
        )
        for row, (video, clip, numbers) in enumerate(zip(videos, clips, rows, strict=True))
    ]


def read_release_segments(
    file_index: FileIndex, transcript_paths: dict[str, str], skipped: Counter[str]
) -> Iterator[Segment]:
    """Yield each labeled interval joined to the transcript line with its times.

    Labels and lines that have no match are counted in `skipped`.
    """
    folds, precut_paths = read_folds(file_index), file_index.index_files(r"Segmented/Combined/([^/]+)\.mp4")
    labels = read_labels(file_index)
    for video in sorted({*labels, *transcript_paths}):
        lines = (
            list(read_transcript(file_index.root / transcript_paths[video], video, skipped))
            if video in transcript_paths
            else []
        )
        for ratings, (start, end) in zip(*labels.get(video, ([], [])), strict=True):
            distances = [max(abs(line.span.start - start), abs((line.span.end or 0) - end)) for line in lines]
            if not np.isfinite(ratings).all():
                skipped["label that is not a number"] += 1
            elif min(distances, default=np.inf) > TIME_TOLERANCE_SECONDS:
                skipped["label with no transcript line at its times"] += 1
            else:
                line = lines.pop(int(np.argmin(distances)))
                yield replace(
                    line,
                    ratings=dict(zip(RATING_NAMES, map(float, ratings), strict=True)),
                    split=folds.get(video, ""),
                    precut_path=precut_paths.get(f"{video}_{line.clip}", ""),
                )
        skipped.update(["transcript line with no label"] * len(lines))


def read_transcript(path: Path, video: str, skipped: Counter[str]) -> Iterator[Segment]:
    """Yield an unrated segment for each line of the transcript `path`, and count other lines in `skipped`."""
    # An id may begin or end with underscores, so it is matched whole and not split off.
    number_pattern = r"(-?\d+(?:\.\d*)?(?:e-?\d+)?)"
    pattern = re.compile(rf"{re.escape(video)}___(\d+)___{number_pattern}___{number_pattern}___(.*)")
    for line_number, line in enumerate(re.split(r"\r\n?|\n", read_text(path)), 1):
        if match := pattern.match(line.strip()):
            span = Clip("", float(match[2]), float(match[3]))
            yield Segment(video, match[1], match[4].strip(), {}, f"{path}, line {line_number}", "", span)
        elif line.strip():
            skipped["transcript line with no id"] += 1


def read_labels(file_index: FileIndex) -> dict[str, tuple[np.ndarray, np.ndarray]]:
    """Return each video's ratings [n, 7] and intervals [n, 2]. The other `.csd` files hold features."""
    read_failure = ""
    for match in sorted(
        file_index.find_files(r"[^/]*\.csd"), key=lambda match: "label" not in match[0].lower()
    ):
        try:
            with h5py.File(file_index.root / match.string) as file:
                if LABELS_GROUP in file:
                    videos = file[LABELS_GROUP].items()
                    return {name: (group["features"][()], group["intervals"][()]) for name, group in videos}
        except OSError as error:
            read_failure = read_failure or f" {match.string} cannot be read: {summarize_error(error)}."
    raise UserError(
        f"{file_index.root} has no .csd file with {LABELS_GROUP!r}.{read_failure} Add CMU_MOSEI_Labels.csd."
    )
