"""JSON and TOML documents, checked against a type, with errors that a user can act on."""

import json
import tomllib
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any, Literal, TypeVar, get_origin

from pydantic import (
    BaseModel,
    ConfigDict,
    TypeAdapter,
    ValidationError,
    ValidationInfo,
    field_validator,
)

from streetveil.errors import InputError
from streetveil.files.storage import parse_location

T = TypeVar("T")

MAX_JSON_BYTES = 2 << 30
MAX_TOML_BYTES = 1 << 20


class Strict(BaseModel):
    """A frozen document type that refuses unknown keys, so that a typo is never ignored."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    @field_validator("*", mode="before")
    @classmethod
    def _normalise_choice(cls, value: Any, info: ValidationInfo) -> Any:
        if not isinstance(value, str):
            return value
        annotation = cls.model_fields[info.field_name or ""].annotation
        return value.strip().lower() if get_origin(annotation) is Literal else value


class Lenient(BaseModel):
    """Part of another program's document. Unknown keys are ignored, but numbers must be finite."""

    model_config = ConfigDict(allow_inf_nan=False)


def read_limited(path: Path, max_bytes: int) -> bytes:
    """Return a file's bytes, refusing one that is larger than `max_bytes`."""
    try:
        if path.stat().st_size > max_bytes:
            raise InputError(f"{path}: larger than {max_bytes >> 20} MB. Split it into parts.")
        return path.read_bytes()
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}. Check the path and its rights.") from error


def read_json(path: Path) -> Any:
    """Parse a JSON file."""
    return _parse(path, "JSON", json.loads, read_limited(path, MAX_JSON_BYTES))


def read_toml(path: Path) -> Any:
    """Parse a TOML file."""
    data = read_limited(path, MAX_TOML_BYTES)
    return _parse(path, "TOML", lambda raw: tomllib.loads(raw.decode("utf-8-sig")), data)


def _parse(path: Path, syntax: str, loads: Callable[[bytes], Any], data: bytes) -> Any:
    try:
        return loads(data)
    except UnicodeDecodeError as error:
        raise InputError(f"{path}: not UTF-8 text. Save it as UTF-8 {syntax}.") from error
    except RecursionError as error:
        raise InputError(f"{path}: nested too deeply. Check that it is the right file.") from error
    except ValueError as error:
        raise InputError(f"{path}: not valid {syntax}: {error}. Correct that place.") from error


def validate(expected: type[T], value: Any, source: object, *keys: str | int) -> T:
    """Return `value` as `expected`, or raise an error that names `source`, `keys` and the field."""
    try:
        return TypeAdapter(expected).validate_python(value)
    except ValidationError as error:
        raise InputError(f"{source}: {describe_invalid_field(error, *keys)}") from error


def describe_invalid_field(error: ValidationError, *keys: str | int) -> str:
    """Describe the first validation error. `keys` is the path to the value that was validated."""
    first = error.errors(include_url=False)[0]
    where = ".".join(str(part) for part in (*keys, *first["loc"])) or "the top level"
    if first["type"] == "extra_forbidden":
        return f"{where} is not a known key. Correct its spelling or remove it."
    cause = first["msg"].removeprefix("Value error, ").rstrip(".")
    return f"{where}: {cause[0].lower()}{cause[1:]}. Correct that value."


def require_version(raw: Any, newest: int, source: object) -> None:
    """Refuse a document that has no `format_version`, or that a later release wrote."""
    version = raw.get("format_version") if isinstance(raw, dict) else None
    with suppress(ValueError, OverflowError):
        version = float(version) if isinstance(version, int | float | str) else None
    if not isinstance(version, float) or not version >= 1:
        raise InputError(f"{source}: it has no format_version. Check that it is the right file.")
    if version > newest:
        raise InputError(
            f"{source}: format {version:g} is from a later release. Upgrade Streetveil."
        )


def write_json(path: Path, value: Any) -> None:
    """Write a value as JSON, replacing the file atomically."""
    parse_location(path).write(json.dumps(value, indent=1, allow_nan=False).encode() + b"\n")
