"""`erc faces`: writing a contact sheet."""

from pathlib import Path

from pipeline.errors import UserError
from pipeline.formats.crops import Crops
from pipeline.formats.outputs import check_output_path, resolve_output_path, write_output
from pipeline.formats.tables import read_table
from pipeline.reporting.contact_sheet import render_contact_sheet
from stages.common import paths
from stages.common.params import get_param


def write_contact_sheet(
    name: str | None, dialogues: list[str], limit: int, output: Path | None, *, overwrite: bool = False
) -> str:
    """Write the crops of the entry `faces.<name>`, by default the first, as HTML, and return a summary.

    The page shows the first `limit` utterances of `dialogues`, or of the corpus if `dialogues` is empty.
    """
    entry_names = list(map(str, get_param("faces") or ()))
    if not entry_names:
        raise UserError(f"{paths.PARAMS} has no entry under faces. Run `erc use` with a video recipe.")
    if (name := name or entry_names[0]) not in entry_names:
        raise UserError(f"faces has no entry {name!r}. Choose one of: {', '.join(entry_names)}.")
    if not (paths.get_crops_path(name).exists() and paths.UTTERANCES.exists()):
        raise UserError(f"faces.{name} has no crops yet. Run `dvc repro faces@{name}`, or `dvc pull faces`.")
    if limit < 1:
        raise UserError(f"--limit is {limit}. It must be 1 or more.")
    default_output = paths.REPORTS / f"faces-{name}.html"
    output = output or default_output
    overwrite |= resolve_output_path(output) == resolve_output_path(default_output)
    if output.suffix.lower() != ".html":
        raise UserError(f"--output is {output}. It must end in .html.")
    input_paths = [paths.UTTERANCES, paths.get_crops_path(name), paths.PARAMS]
    check_output_path(output, input_paths, overwrite=overwrite)
    utterances = read_table(paths.UTTERANCES)
    if unknown_dialogues := sorted(set(dialogues) - set(utterances["dialogue"])):
        raise UserError(
            f"--dialogue is {unknown_dialogues[0]!r}. It must be a dialogue of the corpus, "
            f"such as {utterances['dialogue'][0]!r}."
        )
    selected = utterances[utterances["dialogue"].isin(dialogues)] if dialogues else utterances
    title = f"faces.{name}: {min(limit, len(selected)):,} of {len(utterances):,} utterances"
    page = render_contact_sheet(title, selected.head(limit), Crops(paths.get_crops_path(name)))
    write_output(output, page.encode(), input_paths, overwrite=overwrite)
    return f"Wrote {output} ({title})"
