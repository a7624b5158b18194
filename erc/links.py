"""The links under data/ through which a project reads its corpus."""

from pathlib import Path

from ruamel.yaml import YAML, YAMLError

from pipeline.errors import UserError

DATA_DIRECTORY = Path("data")


def get_corpus_root(sections: dict[str, str]) -> Path | None:
    """Return `corpus.root`, or None if the `corpus` section is absent or invalid."""
    try:
        return Path(YAML(typ="safe").load(sections["corpus"])["corpus"]["root"])
    except YAMLError, KeyError, TypeError:
        return None


def read_corpus_links(sections: dict[str, str]) -> dict[str, str]:
    """Return the target, by link path, of the link that `corpus.root` is or lies under."""
    root = get_corpus_root(sections)
    paths = [root, *root.parents] if root else []
    return {
        path.as_posix(): str(path.resolve())
        for path in paths
        if path.parent == DATA_DIRECTORY and path.is_symlink()
    }


def restore_links(links: dict[str, str], recipe: str) -> str:
    """Point each link at its saved target, and return a line for each that changed."""
    message = ""
    for path, target in links.items():
        if not Path(target).is_dir():
            raise UserError(
                f"The recipe {recipe} was saved with {path} linked to {target}, which is not a directory. "
                f"Pass the corpus directory: `erc use {recipe} --root DIR`."
            )
        if (previous := Path(path).resolve()) != Path(target).resolve():
            suffix = f", no longer to {previous}" if Path(path).is_symlink() else ""
            link_corpus(Path(path), Path(target), recipe)
            message += f"{path} links to {target} again{suffix}.\n"
    return message


def link_corpus(link_path: Path, root: Path | None, recipe: str) -> None:
    """Link `link_path`, the recipe's corpus.root, to `root`. Only a symbolic link is ever replaced."""
    if root is None:
        if not link_path.exists():
            raise UserError(f"The recipe {recipe} needs its corpus: `erc use {recipe} --root DIR`.")
        return
    target = root.expanduser().resolve()
    if not target.is_dir():
        raise UserError(f"--root {root} is not a directory. Pass the corpus directory.")
    if target == link_path.resolve():
        return
    if link_path.parent != DATA_DIRECTORY:
        raise UserError(f"The recipe {recipe} uses a bundled corpus, so it takes no --root.")
    if DATA_DIRECTORY.resolve().is_relative_to(target):
        raise UserError(f"--root {root} contains the project itself. Move the corpus to its own directory.")
    if link_path.exists() and not link_path.is_symlink():
        raise UserError(f"{link_path} exists and is not a link. Move it, or use it with --root {link_path}.")
    DATA_DIRECTORY.mkdir(exist_ok=True)
    link_path.unlink(missing_ok=True)
    link_path.symlink_to(target, target_is_directory=True)
