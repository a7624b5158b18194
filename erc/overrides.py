"""Editing sections of the params by dotted keys, such as `runs.*.lr`, while keeping their comments."""

import io
import re
from collections.abc import Iterable, Iterator
from copy import deepcopy
from fnmatch import fnmatchcase
from typing import Any

from ruamel.yaml import YAML, YAMLError
from ruamel.yaml.comments import Anchor, CommentedMap
from ruamel.yaml.representer import RoundTripRepresenter

from pipeline.errors import UserError
from stages.common.params import ENTRY_SECTIONS, SECTIONS

REFERENCE_PATTERN = re.compile(r"\$\{(.+)\}")


class ParamsRepresenter(RoundTripRepresenter):
    """Writes None as `null`, where the base class writes an empty value."""


ParamsRepresenter.add_representer(
    type(None), lambda representer, _: representer.represent_scalar("tag:yaml.org,2002:null", "null")
)


def parse_yaml(text: str, source: str) -> Any:
    """Parse `text` with its comments and styles. `source` names it in the error message."""
    yaml = YAML()
    yaml.preserve_quotes = True
    try:
        return yaml.load(text)
    except YAMLError as error:
        raise UserError(f"{source} is not valid YAML: {error}") from None


def format_yaml(content: Any) -> str:
    yaml = YAML()
    yaml.Representer, yaml.width = ParamsRepresenter, 4096
    yaml.dump(content, stream := io.StringIO())
    return stream.getvalue().rstrip("\n") + "\n"


def parse_assignment(assignment: str) -> tuple[str, Any]:
    """Return the dotted key and the YAML value of a `--set KEY=VALUE` argument."""
    key, _, value = (part.strip() for part in assignment.partition("="))
    if not (key and value):
        raise UserError(f"--set is {assignment!r}. It must be KEY=VALUE, such as 'runs.*.lr=0.001'.")
    return key, parse_yaml(value, f"The value of --set {key}")


def apply_overrides(
    sections: dict[str, str], overrides: Iterable[tuple[str, Any]], removals: Iterable[str] = ()
) -> dict[str, str]:
    """Set each of `overrides` in order, then delete `removals`. Return the text of the addressed sections.

    `sections` maps each section's name to its YAML text. A value `${KEY}` is a copy of the value at KEY.
    """
    documents: dict[str, CommentedMap] = {}

    def find_targets(dotted_key: str, *, create: bool) -> list[tuple[CommentedMap, Any]]:
        name = (segments := dotted_key.split("."))[0]
        if name not in SECTIONS or not all(segments):
            raise UserError(
                f"{dotted_key!r} must be a dotted key that starts with one of: {', '.join(SECTIONS)}."
            )
        if name not in documents:
            documents[name] = parse_yaml(sections.get(name, f"{name}: {{}}"), f"The section {name}")
        if not (targets := list(match_keys(documents[name], segments, 0, create=create))):
            raise UserError(f"{dotted_key} matches no setting.")
        return targets

    for dotted_key, value in overrides:
        if isinstance(value, str) and (reference := REFERENCE_PATTERN.fullmatch(value)):
            (mapping, key), *other_matches = find_targets(reference[1], create=False)
            if other_matches:
                raise UserError(f"{dotted_key} refers to {value}, which matches more than one setting.")
            value = mapping[key]
        for mapping, key in find_targets(dotted_key, create=True):
            set_value(mapping, key, deepcopy(value))
    for dotted_key in removals:
        for mapping, key in find_targets(dotted_key, create=False):
            del mapping[key]
    return {name: format_yaml(document) for name, document in documents.items()}


def match_keys(
    mapping: CommentedMap, segments: list[str], depth: int, *, create: bool
) -> Iterator[tuple[CommentedMap, Any]]:
    """Yield each mapping under `mapping` that `segments[depth:]` addresses, with the addressed key.

    With `create`, a missing literal key is yielded too. Missing mappings on the way to it are added, except
    for a section's entry, whose name is more likely misspelled.
    """
    segment, is_last = segments[depth], depth == len(segments) - 1
    keys = [key for key in mapping if fnmatchcase(str(key), segment)]
    if not keys and create and "*" not in segment:
        if not is_last and depth == 1 and segments[0] in ENTRY_SECTIONS:
            raise UserError(
                f"{'.'.join(segments)}: {segments[0]} has no entry {segment!r}. "
                f"It has: {', '.join(map(str, mapping)) or 'none'}."
            )
        keys = [segment]
    for key in keys:
        if is_last:
            yield mapping, key
            continue
        if (child := mapping.get(key)) is None and create:
            set_value(mapping, key, child := CommentedMap())
        if isinstance(child, CommentedMap):
            # YAML aliases share one object, and an override must change only the addressed one.
            mapping[key] = child = child.copy()
            setattr(child, Anchor.attrib, Anchor())
            yield from match_keys(child, segments, depth + 1, create=create)
        elif create:
            prefix = ".".join([*segments[:depth], str(key)])
            raise UserError(f"{'.'.join(segments)} cannot be set: {prefix} is {child!r}, not a mapping.")


def set_value(mapping: CommentedMap, key: Any, value: Any) -> None:
    if not mapping:
        mapping.fa.set_block_style()  # `{}` was parsed as flow style.
    mapping[key] = value
