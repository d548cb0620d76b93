"""Generates config/README.md and config/schema.json from the settings classes. `make docs` runs this module."""

import json
from dataclasses import is_dataclass

from pydantic import TypeAdapter

from srsflow.kinds.common.settings import KIND_NAMES, load_settings_class
from srsflow.settings.base import REQUIRED, BaseSettings, SeededSettings, get_nested_types
from srsflow.utils.resources import WORKFLOW_ROOT
from srsflow.workflow.config import TopLevelSettings

REFERENCE_PATH, SCHEMA_PATH = WORKFLOW_ROOT / "config" / "README.md", WORKFLOW_ROOT / "config" / "schema.json"
GENERATED_SECTION_MARKER = "<!-- `make docs` writes the rest, from the library's settings.py files. -->\n"


def _format_table_rows(settings_class: type[BaseSettings], keys: list[str], prefix: str = "") -> list[str]:
    rows = []
    for key in keys:
        field, default = settings_class.get_fields()[key], settings_class.get_default(key)
        if default is REQUIRED:
            default_text = "required"
        else:
            default_text = (
                ""
                if default in (None, [], {}) or is_dataclass(default)
                else f"`{json.dumps(default, default=lambda block: {})}`"
            )
        rows.append(f"| `{prefix}{key}` | {default_text} | {field.metadata['description']} |")
        for nested_type in get_nested_types(field.type):
            if isinstance(nested_type, type) and issubclass(nested_type, BaseSettings):
                rows += _format_table_rows(nested_type, list(nested_type.get_fields()), f"{prefix}{key}.")
    return rows


def _get_key_groups(settings_class: type[BaseSettings]) -> list[type[BaseSettings]]:
    """Return the base classes, such as TableSettings, from which `settings_class` inherits keys."""
    bases = [base for base in reversed(settings_class.__mro__[1:]) if issubclass(base, BaseSettings)]
    return [base for base in bases if base not in (BaseSettings, SeededSettings)]


def _get_group_name(group: type[BaseSettings]) -> str:
    return group.__name__.removesuffix("Settings").lower()


def _render_section(title: str, settings_class: type[BaseSettings]) -> str:
    links = ", ".join(
        f"[{_get_group_name(group)}](#{_get_group_name(group)}-keys)"
        for group in _get_key_groups(settings_class)
    )
    inherited_keys_text = f" It also takes these keys: {links}." if title.startswith("Kind") else ""
    rows = _format_table_rows(settings_class, list(settings_class.__annotations__))
    return "\n".join(
        [
            f"## {title}\n\n{settings_class.__doc__}{inherited_keys_text}\n",
            "| Key | Default | Meaning |\n|---|---|---|",
            *rows,
            "",
        ]
    )


def render_reference() -> str:
    """Return the text of config/README.md, with the part after GENERATED_SECTION_MARKER regenerated."""
    kinds = {f"Kind `{kind}`": load_settings_class(kind) for kind in KIND_NAMES}
    groups = {
        f"{_get_group_name(group).capitalize()} keys": group
        for kind in kinds.values()
        for group in _get_key_groups(kind)
    }
    sections = [_render_section(*item) for item in ({"Top level": TopLevelSettings} | kinds | groups).items()]
    return "\n".join(
        [
            REFERENCE_PATH.read_text(encoding="utf-8").partition(GENERATED_SECTION_MARKER)[0]
            + GENERATED_SECTION_MARKER,
            *sections,
        ]
    )


def render_schema() -> str:
    """Return the JSON Schema of the top level and of each kind, for editors and other programs."""
    classes_by_name = {"config": TopLevelSettings} | {kind: load_settings_class(kind) for kind in KIND_NAMES}
    roots, definitions = TypeAdapter.json_schemas(
        [
            (name, "validation", TypeAdapter(settings_class))
            for name, settings_class in classes_by_name.items()
        ]
    )
    return json.dumps(roots["config", "validation"] | definitions, indent=1) + "\n"


if __name__ == "__main__":
    REFERENCE_PATH.write_text(render_reference(), encoding="utf-8")
    SCHEMA_PATH.write_text(render_schema(), encoding="utf-8")
