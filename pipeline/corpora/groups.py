"""Connected components of dialogues."""

from collections.abc import Iterable


def find_components(names: Iterable[str], edges: Iterable[tuple[str, str]]) -> dict[str, str]:
    """Map each of `names` to the smallest name in its connected component under `edges` (union-find)."""
    parents = {name: name for name in names}

    def find_root(name: str) -> str:
        while parents[name] != name:
            parents[name] = parents[parents[name]]
            name = parents[name]
        return name

    for edge in edges:
        smaller_root, larger_root = sorted(map(find_root, edge))
        parents[larger_root] = smaller_root
    return {name: find_root(name) for name in parents}
