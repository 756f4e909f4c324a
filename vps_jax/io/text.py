"""Text files and tables, as editors and spreadsheets save them."""

import csv
import io
import json
import re
from xml.etree import ElementTree

from vps_jax.errors import UserError

# A run-length mask is one field, and can be far longer than the module's default.
csv.field_size_limit(1 << 28)


def decode_text(content: bytes) -> str:
    """Unicode of any width, or else Windows' Western code page."""
    try:
        return content.decode(json.detect_encoding(content))
    except UnicodeDecodeError:
        return content.decode("cp1252", errors="replace")


def text_lines(content: bytes) -> list[str]:
    """Stripped, without blank lines and `#` comments."""
    lines = (line.strip() for line in decode_text(content).splitlines())
    return [line for line in lines if line.strip('",;') and not line.lstrip('"').startswith("#")]


def table_rows(content: bytes) -> list[list[str]]:
    """The filled cells of each line. The first comma, semicolon or tab is the separator."""
    lines = [line for line in text_lines(content) if not line.startswith(("sep=", '"sep='))]
    separator = re.match(r"[^,;\t]*([,;\t])", lines[0]) if lines else None
    # After three words, such a sign is part of a cell, as in a run-length string.
    if separator is None or re.match(r'"?(\d+\s+){3}', separator[0]):
        return [line.strip('"').split() for line in lines]
    try:
        rows = csv.reader(io.StringIO("\n".join(lines)), delimiter=separator[1])
        return [[cell.strip() for cell in row if cell.strip()] for row in rows]
    except csv.Error as error:
        raise UserError(f"not a valid table ({error}).") from None


def parse_xml(content: bytes) -> ElementTree.Element:
    text = decode_text(content).lstrip()
    if "<!ENTITY" in text:
        raise UserError("declares an XML entity, which could read files or fill memory. Remove it.")
    try:
        return ElementTree.fromstring(text)
    except (ElementTree.ParseError, ValueError) as error:
        raise UserError(f"not valid XML ({error}).") from None
