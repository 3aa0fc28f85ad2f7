"""Converts private objects to records and back, by their schemas.

A record is a dict of arrays, numbers, text and containers of those. Its "__kind__" names a schema.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

from skrobust._utils._persistence import State


@dataclass(frozen=True)
class Schema:
    """How one class is saved. `kind` and the keys of `fields` are in users' files.

    `fields` maps each key of the record to an attribute of `cls`, so a rename in the code changes
    only its values. `build` takes those attributes as keywords, and by default sets them on a new
    instance. `convert` maps each attribute to the value that is saved. `nested_codec` replaces the
    calling codec for the values of the fields.
    """

    kind: str
    cls: type
    fields: Mapping[str, str]
    build: Callable[..., Any] | None = None
    convert: Callable[[Any], Any] = lambda value: value
    nested_codec: "Codec | None" = None


def list_fields(keys: str = "", **renamed: str) -> dict[str, str]:
    """Return `Schema.fields` for the `keys` that equal their attribute, and the `renamed` ones."""
    return {key: key for key in keys.split()} | renamed


class Codec:
    """Applies a list of schemas to nested containers. The last schema of a kind loads it."""

    def __init__(self, schemas: list[Schema]) -> None:
        self.schemas_by_class = {schema.cls: schema for schema in schemas}
        self.schemas_by_kind = {schema.kind: schema for schema in schemas}

    def dump(self, value: Any) -> Any:
        """Replace each object in `value` that has a schema by its record."""
        if (schema := self.schemas_by_class.get(type(value))) is None:
            return map_items(self.dump, value)
        record = {key: schema.convert(getattr(value, name)) for key, name in schema.fields.items()}
        return {"__kind__": schema.kind, **(schema.nested_codec or self).dump(record)}

    def load(self, value: Any) -> Any:
        """Undo `dump`."""
        if type(value) is not dict or "__kind__" not in value:
            return map_items(self.load, value)
        record = dict(value)
        schema = self.schemas_by_kind[record.pop("__kind__")]
        record = (schema.nested_codec or self).load(record)
        attributes: State = {schema.fields[key]: item for key, item in record.items()}
        if schema.build is not None:
            return schema.build(**attributes)
        instance: Any = object.__new__(schema.cls)
        vars(instance).update(attributes)
        return instance


def map_items(function: Callable[[Any], Any], value: Any) -> Any:
    """Apply `function` to the items of a dict, a list or a tuple. Other values stay."""
    if type(value) is dict:
        return {key: function(item) for key, item in value.items()}
    return type(value)(map(function, value)) if type(value) in (list, tuple) else value
