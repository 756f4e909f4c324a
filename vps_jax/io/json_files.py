"""JSON files, and their values as people and other programs write them."""

import contextlib
import json
from collections.abc import Callable, Iterator
from typing import Any

from vps_jax.errors import UserError, about
from vps_jax.io.files import File
from vps_jax.io.text import decode_text

_FLAGS = {"1": True, "true": True, "0": False, "false": False}


def parse_json(content: bytes, on_object: Callable[[dict[str, Any]], Any] | None = None) -> Any:
    try:
        return json.loads(decode_text(content), object_hook=on_object)
    except (ValueError, RecursionError) as error:
        raise UserError(f"not valid JSON ({error}).") from None


@contextlib.contextmanager
def json_fields(file: File) -> Iterator[Any]:
    """Gives a JSON file's content. A missing or misshapen field inside is that file's error."""
    content = file.decode(parse_json)
    with reading_fields(file):
        yield content


@contextlib.contextmanager
def reading_fields(file: File) -> Iterator[None]:
    """The errors of `json_fields`, for a file whose content has been parsed already."""
    with about(file.path):
        try:
            yield
        except KeyError as error:
            raise UserError(f"the field {error} is missing.") from None
        except UserError:
            raise
        except (AttributeError, IndexError, OverflowError, TypeError, ValueError) as error:
            raise UserError(f"not laid out as this format requires ({error}).") from None


def whole_number(value: Any) -> int:
    """7, 7.0 or "7"."""
    text = str(value).strip().removesuffix(".0")
    if not text.isdecimal() or len(text) > 18:
        raise UserError(f"{value!r} should be a whole number.")
    return int(text)


def flag(value: Any, name: str) -> bool:
    text = str(value).strip().lower().removesuffix(".0")
    if text not in _FLAGS:
        raise UserError(f"{name} is true or false, not {value!r}.")
    return _FLAGS[text]
