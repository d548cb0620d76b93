"""Validation of user-supplied settings with pydantic, with error messages that name the key and its value."""

from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import is_dataclass
from functools import cache
from types import NoneType
from typing import Any, Literal, get_args, get_origin

from pydantic import TypeAdapter, ValidationError

from srsflow.errors import InputError, suggest_name
from srsflow.settings.base import REQUIRED, InputFile, get_union_members

MAPPING_DESCRIPTION = "a block of 'key: value' lines"
TYPE_DESCRIPTIONS = {"bool": "true or false", "int": "an integer", "float": "a number", "string": "text"}
TYPE_DESCRIPTIONS |= {"list": "a list", "dict": MAPPING_DESCRIPTION, "dataclass": MAPPING_DESCRIPTION}

get_type_adapter: Callable[[Any], TypeAdapter] = cache(TypeAdapter)


def validate_settings[T](
    settings_type: type[T], value: Any, location: str, transform_path: Callable[[str], str] = str
) -> T:
    """Return `value` converted to `settings_type`, with `transform_path` applied to each InputFile.

    Raise InputError, with a message that starts with `location`, if `value` is invalid.
    """
    value = _coerce_value(value, settings_type, location, transform_path)
    try:
        return get_type_adapter(settings_type).validate_python(value)
    except ValidationError as errors:
        # Among a union's members, the one with the deepest error location is the intended one.
        error = max(errors.errors(), key=lambda error: len(error["loc"]))
    for key in error["loc"]:
        with suppress(LookupError, TypeError):  # `loc` also contains the names of union members
            value, location = value[key], _extend_location(location, key)
    raise InputError(f"{location}: {_format_validation_error(error)}")


def _extend_location(location: str, key: object) -> str:
    return f"{location} > item {key + 1}" if isinstance(key, int) else f"{location} > {key}"


def _coerce_value(value: Any, hint: Any, location: str, transform_path: Callable[[str], str]) -> Any:
    """Coerce `value` to the type `hint` where the intent is clear: `ignore: id` is a list, `positive: 1` a string."""

    def coerce_child(item: Any, hint: Any, key: object) -> Any:
        return _coerce_value(item, hint, _extend_location(location, key), transform_path)

    member_types = get_union_members(hint)
    if is_dataclass(value):  # a default
        value = vars(value)
    if value is None and NoneType in member_types:
        return None
    for member_type in member_types:
        origin, arguments = get_origin(member_type), get_args(member_type)
        if is_dataclass(member_type) and isinstance(value, Mapping | None):
            return {
                key: coerce_child(item, hint, key)
                for key, item, hint in _apply_defaults(value or {}, member_type, location)
            }
        if origin is dict and isinstance(value, Mapping):
            return {str(key): coerce_child(item, arguments[1], str(key)) for key, item in value.items()}
        if origin is list and not isinstance(value, Mapping):
            items = value if isinstance(value, list | tuple) else [value]
            return [coerce_child(item, arguments[0], index) for index, item in enumerate(items)]
        if (
            origin is Literal
            and value not in arguments
            and not (float in member_types and type(value) in (int, float))
        ):
            raise InputError(
                f"{location}: '{value}' is not a choice. {suggest_name(str(value), map(str, arguments))}"
            )
    is_text, is_number = (
        str in member_types or InputFile in member_types,
        int in member_types or float in member_types,
    )
    if isinstance(value, bool) and is_number and bool not in member_types:
        return str(value)  # fails validation, whereas pydantic would convert a bool to 1 or 0
    if isinstance(value, str) and is_number and not is_text:
        with suppress(ValueError):  # YAML 1.1 reads 1e6 as text
            return float(value)
    if type(value) in (int, float) and is_text and not is_number:
        value = str(value)
    return transform_path(value) if InputFile in member_types and isinstance(value, str) else value


def _apply_defaults(mapping: Mapping, settings_class: Any, location: str) -> list[tuple[str, Any, Any]]:
    """Return `(key, value, type)` for each field of `settings_class`. A missing or null key takes its default."""
    fields, entries = settings_class.get_fields(), []
    for key in mapping:
        if key not in fields:
            raise InputError(f"{location}: unknown key '{key}'. {suggest_name(str(key), fields)}")
    for key, field in fields.items():
        value = settings_class.get_default(key) if mapping.get(key) is None else mapping[key]
        if value is REQUIRED:
            raise InputError(f"{location}: the key '{key}' is missing. {field.metadata['description']}")
        entries.append((key, value, field.type))
    return entries


def _format_validation_error(error: Mapping[str, Any]) -> str:
    value, type_name = error["input"], error["type"].partition("_")[0]
    if error["type"] == "value_error":
        return str(error["ctx"]["error"])
    if type_name not in TYPE_DESCRIPTIONS:
        return f"{error['msg'].replace('Input', repr(value), 1).replace(' after validation', '')}."
    message = f"expected {TYPE_DESCRIPTIONS[type_name]}, found {value!r}."
    if isinstance(value, bool) and type_name == "string":
        message += " YAML reads yes, no, on and off as true or false: put the word in quotes."
    return message
