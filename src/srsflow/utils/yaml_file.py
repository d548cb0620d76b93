"""Validation of a user's YAML file, for errors that parsers report without a line, ignore, or hang on."""

from pathlib import Path
from typing import Any

import yaml

from srsflow.errors import InputError
from srsflow.utils.files import StrPath

MAX_CHARACTER_COUNT = 2_000_000  # after alias expansion; a list of all human genes has half as many


def validate_config_file(path: StrPath) -> None:
    """Raise InputError unless `path` is a valid YAML file whose root is a mapping."""
    if not Path(path).is_file():
        raise InputError(f"There is no config file '{path}'. `srsflow init` writes one.")
    if not isinstance(validate_yaml(path), yaml.MappingNode):
        raise InputError(f"{path} has no 'key: value' lines. `srsflow init` writes a starter.")


def validate_yaml(path: StrPath) -> yaml.Node | None:
    """Return the root node of the YAML file `path`, or None if it is empty. Raise InputError if it is invalid."""
    if Path(path).stat().st_size > MAX_CHARACTER_COUNT:
        raise InputError(f"{path} has over {MAX_CHARACTER_COUNT:,} characters. Is it the right file?")
    try:
        root = yaml.compose(Path(path).read_text(encoding="utf-8"), yaml.SafeLoader)
        if root is not None:
            _validate_expanded_size(root, path, {})
    except (UnicodeDecodeError, yaml.reader.ReaderError) as error:
        raise InputError(f"{path} is not plain UTF-8 text. Save it as that.") from error
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark.line + 1 if error.problem_mark else 1
        raise InputError(
            f"{path}, line {line}: this is not YAML ({error.problem}). Indent with spaces, line up the keys of "
            "a block, and quote text that has ': ' in it or starts with a sign."
        ) from error
    except RecursionError:
        raise InputError(f"{path} has lists or blocks nested hundreds deep.") from None
    return root


def _validate_expanded_size(node: yaml.Node, path: StrPath, sizes: dict[yaml.Node, int | None]) -> int:
    """Return the character count of `node` after alias expansion. In the cache `sizes`, None marks its ancestors."""
    if isinstance(node, yaml.ScalarNode):
        return len(node.value) + 1
    location = f"{path}, line {node.start_mark.line + 1}"
    if node not in sizes:
        sizes[node], children = None, node.value
        if isinstance(node, yaml.MappingNode):
            _validate_unique_keys(node, path)
            children = [child for pair in node.value for child in pair]
        sizes[node] = 1 + sum(_validate_expanded_size(child, path, sizes) for child in children)
    size = sizes[node]
    if size is None:
        raise InputError(
            f"{location}: this block contains an alias (*name) of itself. Remove the recursive alias."
        )
    if size > MAX_CHARACTER_COUNT:
        raise InputError(
            f"{location}: with its aliases (*name) expanded, this block has over {MAX_CHARACTER_COUNT:,} characters. "
            "Use fewer aliases inside aliases."
        )
    return size


def _validate_unique_keys(mapping: yaml.MappingNode, path: StrPath) -> None:
    """YAML keeps the last of duplicate keys, which would silently drop a setting or an analysis."""
    line_by_key: dict[str, int] = {}
    for key, _ in mapping.value:
        line = key.start_mark.line + 1
        if not isinstance(key, yaml.ScalarNode):
            raise InputError(f"{path}, line {line}: a key must be a name, not a list or a block.")
        if key.value in line_by_key and key.value != "<<":
            raise InputError(
                f"{path}, line {line}: the key '{key.value}' is also on line {line_by_key[key.value]}. Keep one."
            )
        line_by_key[key.value] = line


def read_yaml(path: Path) -> Any:
    """Return the content of `path`, which must be a packaged file or have passed `validate_yaml`."""
    return yaml.load(path.read_bytes(), getattr(yaml, "CSafeLoader", yaml.SafeLoader))
