"""Migration of the configs of earlier releases."""

from typing import Any

# By analysis kind: keys that had no effect in the last release that accepted them.
REMOVED_KEYS = {"selection_scan": ["merge_distance"]}


def drop_removed_keys(analyses: dict[str, dict[str, Any]]) -> tuple[dict[str, dict[str, Any]], list[str]]:
    """Return `analyses`, which maps names to unvalidated entries, without REMOVED_KEYS, and one warning per key."""
    migrated, warnings = {name: dict(entry) for name, entry in analyses.items()}, []
    for kind, keys in REMOVED_KEYS.items():
        for key in keys:
            names = [name for name, entry in migrated.items() if entry.get("kind") == kind and key in entry]
            for name in names:
                del migrated[name][key]
            if names:
                warnings.append(
                    f"config > analyses > {', '.join(names)}: the key '{key}' has no effect and is ignored. "
                    "Delete it from the config."
                )
    return migrated, warnings
