"""The provenance record of a feature file, and the summary of its masked utterances."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import asdict
from importlib.metadata import version
from typing import Any

from pipeline.errors import UserError
from pipeline.settings import Strict


def build_provenance(settings: Strict, libraries: Iterable[str], **details: Any) -> dict[str, Any]:
    """Return `settings`, the installed versions of `libraries`, and `details` as one JSON object."""
    return {**asdict(settings), "libraries": {name: version(name) for name in libraries}, **details}


def format_coverage(name: str, utterance_count: int, reasons: dict[str, str]) -> str:
    """Summarize `reasons`, keyed by utterance id, for the params entry `name`. Raise if all are masked."""
    ids_by_reason = defaultdict(list)
    for utterance_id, reason in reasons.items():
        ids_by_reason[reason].append(utterance_id)
    lines = [f"{name}: {utterance_count - len(reasons):,} of {utterance_count:,} utterances"]
    lines += [
        f"  masked, {reason}: {len(ids):,} ({', '.join(ids[:5])}{', ...' * (len(ids) > 5)})"
        for reason, ids in sorted(ids_by_reason.items())
    ]
    if len(reasons) == utterance_count:
        lines.append(f"Remove {name} from params.yaml, and set `none` in the runs that need it.")
        raise UserError("\n".join(lines))
    return "\n".join(lines)
