"""Typed records of settings. They are plain dataclasses, so that jobs and `--help` start without pydantic."""

import copy
from collections.abc import Iterable
from dataclasses import MISSING, Field, dataclass, field, fields
from types import UnionType
from typing import Annotated, Any, NewType, Self, Union, dataclass_transform, get_args, get_origin

InputFile = NewType("InputFile", str)  # an input, which must exist before any job starts
REQUIRED: Any = MISSING


def declare_setting(default: Any, description: str, **metadata: Any) -> Any:
    """Return the dataclass field of a setting, with its `default` (or REQUIRED) and its `description` for users.

    `metadata` holds pydantic's constraints (`ge`, `lt`, `min_length`...), and:

    read_by:       the shared rule, "split" or "train", that passes this key to the kind's code.
    chooses_data:  overriding the key in a packaged analysis drops its attribution and claims. Default for InputFile.
    """
    # A factory creates no class attribute, which a job could otherwise read for a key that it was not given.
    factory: Any = MISSING if default is REQUIRED else lambda: copy.deepcopy(default)
    return field(default_factory=factory, metadata={"description": description, **metadata})


@dataclass_transform(kw_only_default=True, frozen_default=True)
@dataclass(frozen=True, repr=False)
class BaseSettings:
    """Each subclass is a frozen dataclass. Cross-field validation goes in `__post_init__`, and raises InputError."""

    def __init_subclass__(cls) -> None:
        dataclass(frozen=True, kw_only=True, repr=False)(cls)

    def __post_init__(self) -> None:
        pass

    def __repr__(self) -> str:
        return f"{type(self).__name__}({vars(self)})"

    @classmethod
    def get_fields(cls) -> dict[str, Field]:
        """Return the dataclass fields by key."""
        return {item.name: item for item in fields(cls)}

    @classmethod
    def get_default(cls, key: str) -> Any:
        """Return a new copy of the default of `key`, or REQUIRED."""
        factory = cls.get_fields()[key].default_factory
        return REQUIRED if factory is MISSING else factory()

    def extract_settings[S: BaseSettings](self, settings_class: type[S]) -> S:
        """Return an instance of the base class `settings_class` with this object's values."""
        return settings_class(**{key: getattr(self, key) for key in settings_class.get_fields()})

    def select_keys(self, keys: Iterable[str]) -> Self:
        """Return a copy with only `keys`. Reading another raises AttributeError, so jobs have no undeclared keys."""
        subset = object.__new__(type(self))
        vars(subset).update({key: getattr(self, key) for key in sorted(keys)})
        return subset


class SeededSettings(BaseSettings):
    seed: int  # not a config key of an analysis: derived from the run's seed and the analysis's name


def get_union_members(hint: Any) -> list[Any]:
    """Return the members of the union `hint`, or `[hint]` for another type, without `Annotated` constraints."""
    if get_origin(hint) is Annotated:
        return get_union_members(get_args(hint)[0])
    if get_origin(hint) in (Union, UnionType):
        return [inner for member in get_args(hint) for inner in get_union_members(member)]
    return [hint]


def get_nested_types(hint: Any) -> list[Any]:
    """Return `hint` and, recursively, all its type arguments."""
    return [hint, *(inner for argument in get_args(hint) for inner in get_nested_types(argument))]
