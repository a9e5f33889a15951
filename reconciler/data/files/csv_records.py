"""Cuts a CSV file into blocks of whole records, and refuses quoting that Arrow would read as text."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from reconciler.errors import TaskError

_BLOCK_BYTES = 2**20
_LARGEST_RECORD = 2**28


@dataclass(frozen=True)
class Dialect:
    """How fields are separated and quoted."""

    delimiter: str
    quote: str = '"'
    """Empty where nothing is quoted."""
    escape: str = ""
    is_spaced: bool = False
    """Whether a space follows each delimiter."""

    def well_formed_length(self, text: bytes) -> int:
        """How much of the text comes before the first field whose quotes are wrong."""
        if not self.quote or self.quote.encode() not in text:
            return len(text)
        whole, array = f"^(?:{self._field}{self._separator})*{self._field}$", pa.array([text], pa.binary())
        if pc.match_substring_regex(array, whole)[0].as_py():
            return len(text)
        # Python's engine tells where a match ends. It is slower, and must be told not to backtrack.
        fields = f"(?:{self._field}{self._separator})*".replace("*", "*+")
        match = re.match(fields.encode(), text)
        return match.end() if match else 0

    def without_spaces(self, text: bytes) -> bytes:
        """Arrow cannot skip the space after a delimiter."""
        pattern = f"({self._quoted})|({_literal(self.delimiter)}) "
        replaced: bytes = pc.replace_substring_regex(pa.array([text]), pattern, r"\1\2")[0].as_py()
        return replaced

    def end_of_records(self, text: bytes) -> int:
        """Where the last whole record ends: at a line end that has an even number of quotes before it."""
        if self.escape:
            text = re.sub(f"(?s){_literal(self.escape)}.".encode(), b"..", text)
        quote = self.quote.encode()
        end = len(text) - 1 if text.endswith(b"\r") else len(text)  # A line feed may follow.
        is_quoted = bool(quote) and quote in text and text.count(quote) % 2 == 1
        while end > 0:
            start = text.rfind(quote, 0, end) if quote else -1
            line_end = max(text.rfind(b"\n", start + 1, end), text.rfind(b"\r", start + 1, end))
            if line_end >= 0 and not is_quoted:
                return line_end + 1
            end, is_quoted = start, not is_quoted
        return 0

    @property
    def _separator(self) -> str:
        space = " ?" if self.is_spaced else ""
        return rf"(?:{_literal(self.delimiter)}{space}|[\r\n])"

    @property
    def _escaped(self) -> str:
        return rf"|{_literal(self.escape)}[\x00-\xff]" if self.escape else ""

    @property
    def _quoted(self) -> str:
        quote = _literal(self.quote or "\0")
        return f"{quote}(?:[^{quote}{_literal(self.escape)}]|{quote}{quote}{self._escaped})*{quote}"

    @property
    def _field(self) -> str:
        special = _literal(self.delimiter + self.quote + self.escape)
        return rf"(?:{self._quoted}|(?:[^{special}\r\n]{self._escaped})*)"


def blocks_of_records(name: str, stream: Any, dialect: Dialect, skip: int) -> Iterator[bytes]:
    """Reads UTF-8 from below the first `skip` lines. Only one block is in memory at a time."""
    pending = stream.read(_BLOCK_BYTES).removeprefix(b"\xef\xbb\xbf")
    lines = pending.splitlines(keepends=True) if skip else []
    while skip and len(lines) <= skip and (more := stream.read(len(pending))):
        pending += more
        lines = pending.splitlines(keepends=True)
    pending = pending[sum(map(len, lines[:skip])) :]
    line = skip + 1
    while pending:
        more = stream.read(max(_BLOCK_BYTES, len(pending) // 2))
        end = dialect.end_of_records(pending) if more else len(pending)
        if not end and len(pending) > _LARGEST_RECORD:
            raise TaskError(f"{name}: line {line} starts a row of over 256 MB, or has a quote too many")
        block, pending = pending[:end], pending[end:] + more
        length = dialect.well_formed_length(block)
        if length < len(block):
            raise _malformed(name, block, length, line + _count_lines(block[:length]), dialect)
        line += _count_lines(block)
        if block:
            yield dialect.without_spaces(block) if dialect.is_spaced else block


def _malformed(name: str, block: bytes, start: int, line: int, dialect: Dialect) -> TaskError:
    field = block[start : start + 40].splitlines()[0].decode(errors="replace")
    if field.startswith(dialect.quote):
        cause = "a quote is never closed, or text follows the quote that closes it"
    else:
        cause = "a quote stands inside a field that is not quoted"
    return TaskError(
        f"{name}: line {line}: {cause}, at {field!r}; quote the field and double the quotes in it, or say "
        "`csv: {quote: ''}` if the file quotes nothing, or `{escape: '\\'}` if it writes \\\""
    )


def _count_lines(text: bytes) -> int:
    return text.count(b"\n") or text.count(b"\r")


def _literal(characters: str) -> str:
    """As both RE2 and Python read them, inside brackets or outside."""
    return "".join(f"\\x{ord(character):02x}" for character in characters)
