"""`erc cache`: listing and pruning the work cache."""

import time

from pipeline.errors import UserError
from pipeline.runtime.cache import WorkCache
from stages.common import paths

SECONDS_PER_DAY = 86_400


def summarize_cache(prune_days: float | None) -> str:
    """Return a table of the cache's namespaces, after removing those unused for `prune_days`, if given."""
    if prune_days is not None and not prune_days >= 0:
        raise UserError(f"--prune is {prune_days:g}. It must be a non-negative number of days.")
    cache, rows, kept_bytes, removed_bytes = WorkCache(paths.get_cache_directory()), [], 0, 0
    for namespace in sorted(cache.list_namespaces(), key=lambda namespace: -namespace.last_use_time):
        sizes = namespace.list_file_sizes()
        idle_days = (time.time() - namespace.last_use_time) / SECONDS_PER_DAY
        if prune_days is not None and idle_days >= prune_days:
            namespace.remove()
            removed_bytes += sum(sizes)
        else:
            kept_bytes += sum(sizes)
            rows.append(
                f"{sum(sizes) / 1e6:10,.1f} {len(sizes):8,} {idle_days:10.1f}  {namespace.description}"
            )
    header = [f"{'MB':>10} {'entries':>8} {'days idle':>10}  namespace"] if rows else []
    footer = f"{cache.directory} holds {kept_bytes / 1e6:,.1f} MB"
    if prune_days is not None:
        footer += f"; removed {removed_bytes / 1e6:,.1f} MB"
    return "\n".join([*header, *rows, footer])
