"""Streams records from JSON and JSON Lines, each with the line number at which it starts."""

import io
import json
import re
import shutil
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from itertools import count
from pathlib import Path
from typing import IO, Any, NamedTuple

import click

from memory_promotion.domain.errors import InvalidInput
from memory_promotion.domain.fields import MAX_BODY_BYTES

# The keys under which a wrapper object may hold the list of records.
_LIST_KEYS = ("results", "memories", "runs", "conversations", "items", "records", "data")
_WHITESPACE = re.compile("[ \t\r\n\ufeff]*")
_INVALID_BYTE = re.compile("[\udc80-\udcff]")
_CHUNK_SIZE = 1 << 16
# Larger than `MAX_BODY_BYTES`, because indentation, escapes and ignored fields make a record longer in the
# file than in its request.
MAX_RECORD_CHARACTERS = 4 * MAX_BODY_BYTES
_MAX_BUFFERED_OBJECT_CHARACTERS = 1 << 20
# Longer than any JSON literal or escape sequence.
_MAX_TOKEN_LENGTH = 32


class JsonEntry(NamedTuple):
    location: str
    value: Any
    # For an item of a top-level or wrapped list: the list's number in the file, and the other members of its
    # wrapper object.
    list_number: int | None = None
    wrapper: dict[str, Any] | None = None


class JsonFile:
    """A file that can be read twice: first to validate all records, then to send them."""

    def __init__(self, name: str, temporary_copy: IO[bytes] | None) -> None:
        self.name = name
        self._temporary_copy = temporary_copy

    def read_entries(self, is_record: Callable[[dict[str, Any]], bool]) -> Iterator[JsonEntry]:
        with open(
            self._temporary_copy.fileno() if self._temporary_copy else self.name,
            "rb",
            closefd=not self._temporary_copy,
        ) as file:
            file.seek(0)
            encoding = json.detect_encoding(file.peek(4))
            # `surrogateescape` defers the error for invalid bytes to `_Scanner`, which knows the line number.
            with io.TextIOWrapper(file, encoding, errors="surrogateescape") as text:
                yield from _Scanner(self.name, text).read_entries(is_record)


@contextmanager
def open_json_file(path: str) -> Iterator[JsonFile]:
    """Open `path`, or standard input for `-`. A pipe is copied to a temporary file, to be read twice."""
    if path != "-" and Path(path).is_file():
        yield JsonFile(path, None)
        return
    with tempfile.TemporaryFile() as temporary_copy, click.open_file(path, "rb") as pipe:
        shutil.copyfileobj(pipe, temporary_copy)
        temporary_copy.flush()
        yield JsonFile("standard input" if path == "-" else path, temporary_copy)


class _Scanner:
    """Decodes values from a bounded buffer, so memory use depends on the record size, not the file size."""

    def __init__(self, name: str, file: IO[str]) -> None:
        self._name = name
        self._file = file
        self._line_number = 1
        self._buffer = ""
        self._offset = 0
        # The number of characters of the buffer's first line that precede the buffer.
        self._column_offset = 0
        self._decoder = json.JSONDecoder(parse_constant=_parse_constant, object_pairs_hook=_build_json_object)

    def read_entries(self, is_record: Callable[[dict[str, Any]], bool]) -> Iterator[JsonEntry]:
        if not self._peek_character():
            raise InvalidInput(self._format_location(), "the file is empty")
        list_numbers = count(1)
        while first_character := self._peek_character():
            location = self._format_location()
            if first_character == "[":
                list_number = next(list_numbers)
                for item_location, value, _ in self._read_items():
                    yield JsonEntry(item_location, value, list_number)
            elif first_character != "{":
                self._read_value()
                raise InvalidInput(location, "must be a JSON object or a list of them")
            else:
                decoded = self._decode_value(_MAX_BUFFERED_OBJECT_CHARACTERS)
                if decoded and not _find_record_list_key(decoded[0], is_record):
                    self._advance_offset(decoded[1])
                    yield JsonEntry(location, decoded[0])
                else:
                    yield from self._read_large_object(is_record, next(list_numbers))
            self._consume_character(",")

    def _read_large_object(
        self, is_record: Callable[[dict[str, Any]], bool], list_number: int
    ) -> Iterator[JsonEntry]:
        """Yield the items of a wrapper object's record list, or else the whole object as one record.

        List items are spooled to a temporary file, because the wrapper's owner id may follow the list.
        """
        location = self._format_location()
        members: list[tuple[str, Any]] = []
        spooled_key = None
        member_size = spooled_size = 0
        with tempfile.SpooledTemporaryFile(_MAX_BUFFERED_OBJECT_CHARACTERS) as spool:
            for key in self._read_keys():
                if spooled_key is None and key.lower() in _LIST_KEYS and self._peek_character() == "[":
                    spooled_key = key
                    members.append((key, _SpooledList()))
                    for item_location, _, json_text in self._read_items():
                        spool.write(json.dumps([item_location, json_text]).encode() + b"\n")
                        spooled_size += len(json_text)
                else:
                    value, json_text = self._read_value()
                    members.append((key, value))
                    member_size += len(key) + len(json_text)
                    if member_size > MAX_RECORD_CHARACTERS:
                        raise _create_size_error(location)
            try:
                fields = _build_json_object(members)
            except ValueError as error:
                raise InvalidInput(location, str(error)) from None
            spool.seek(0)
            items = (
                JsonEntry(item_location, self._decoder.decode(json_text), list_number, fields)
                for item_location, json_text in map(json.loads, spool)
            )
            if record_list_key := _find_record_list_key(fields, is_record):
                del fields[record_list_key]
                yield from items
                return
            if member_size + spooled_size > MAX_RECORD_CHARACTERS:
                raise _create_size_error(location)
            if spooled_key:
                fields[spooled_key] = [item.value for item in items]
        yield JsonEntry(location, fields)

    def _read_items(self) -> Iterator[tuple[str, Any, str]]:
        """Yield the location, the value and the JSON text of each item of a list."""
        self._consume_character("[")
        item_number = 0
        while not self._consume_character("]"):
            self._peek_character()
            item_number += 1
            yield f"{self._format_location()}, item {item_number}", *self._read_value()
            if not self._consume_character(",") and self._peek_character() not in ("]", ""):
                raise InvalidInput(
                    self._format_location(), "is not JSON: a comma is missing between two items"
                )

    def _read_keys(self) -> Iterator[str]:
        """Yield each key of an object. The caller reads its value."""
        self._consume_character("{")
        while not self._consume_character("}"):
            key, _ = self._read_value()
            if not isinstance(key, str) or not (self._consume_character(":") or not self._peek_character()):
                raise InvalidInput(
                    self._format_location(), "is not JSON: expecting a key in quotes, and a colon"
                )
            yield key
            if not self._consume_character(",") and self._peek_character() not in ("}", ""):
                raise InvalidInput(
                    self._format_location(), "is not JSON: a comma is missing between two members"
                )

    def _read_value(self) -> tuple[Any, str]:
        if not (decoded := self._decode_value(MAX_RECORD_CHARACTERS)):
            raise _create_size_error(self._format_location())
        value, end = decoded
        json_text = self._buffer[self._offset : end]
        self._advance_offset(end)
        return value, json_text

    def _decode_value(self, max_characters: int) -> tuple[Any, int] | None:
        """Return the next value and its end offset, without consuming it.

        Return None if the value is longer than `max_characters`.
        """
        self._peek_character()
        while True:
            syntax_error = None
            try:
                value, end = self._decoder.raw_decode(self._buffer, self._offset)
            except json.JSONDecodeError as error:
                syntax_error = error
                end = len(self._buffer) if error.msg.startswith("Unterminated string") else error.pos
            except RecursionError:
                raise InvalidInput(self._format_location(), "is nested too deeply") from None
            except ValueError as error:
                raise InvalidInput(self._format_location(), str(error)) from None
            if end - self._offset > max_characters:
                return None
            # The end of the buffer may have split a token, so read more input and decode again.
            if len(self._buffer) - end < _MAX_TOKEN_LENGTH and self._fill_buffer(max_characters):
                continue
            if syntax_error:
                raise self._create_syntax_error(syntax_error)
            return value, end

    def _create_syntax_error(self, error: json.JSONDecodeError) -> InvalidInput:
        if _WHITESPACE.fullmatch(self._buffer, error.pos) or error.msg.startswith("Unterminated string"):
            return InvalidInput(
                self._format_location(), "the file ends in the middle of this value, so it is truncated"
            )
        location = self._format_location(error.pos)
        start_hint = (
            ""
            if location == self._format_location()
            else f", in the value that begins on line {self._line_number}"
        )
        column = error.colno + (self._column_offset if error.lineno == 1 else 0)
        return InvalidInput(
            location, f"is not JSON: {error.msg.removesuffix(' at')} at column {column}{start_hint}"
        )

    def _peek_character(self) -> str:
        """Skip whitespace, and return the next character, or "" at the end of the file."""
        while True:
            self._advance_offset(_WHITESPACE.match(self._buffer, self._offset).end())  # type: ignore[union-attr]
            if self._offset < len(self._buffer) or not self._fill_buffer():
                return self._buffer[self._offset : self._offset + 1]

    def _consume_character(self, character: str) -> bool:
        is_match = self._peek_character() == character
        self._offset += is_match
        return is_match

    def _advance_offset(self, position: int) -> None:
        self._line_number += self._buffer.count("\n", self._offset, position)
        self._offset = position

    def _fill_buffer(self, max_characters: int = 0) -> bool:
        """Extend the buffer, up to about `max_characters`. Return False at the end of the file.

        Doubling the unconsumed text keeps the time to decode a long value linear.
        """
        unconsumed_length = len(self._buffer) - self._offset
        try:
            chunk = self._file.read(
                max(min(unconsumed_length, max_characters - unconsumed_length), _CHUNK_SIZE)
            )
        except UnicodeError:
            raise InvalidInput(
                self._format_location(), "the encoding is invalid or truncated near this line"
            ) from None
        if chunk:
            line_start = self._buffer.rfind("\n", 0, self._offset) + 1
            self._column_offset = self._offset - line_start + (0 if line_start else self._column_offset)
            self._buffer = self._buffer[self._offset :] + chunk
            self._offset = 0
        if invalid_byte := _INVALID_BYTE.search(chunk):
            location = self._format_location(len(self._buffer) - len(chunk) + invalid_byte.start())
            raise InvalidInput(
                location, "is not UTF-8. Save the file as UTF-8, or decompress it if it is compressed"
            )
        return bool(chunk)

    def _format_location(self, position: int = 0) -> str:
        line_number = self._line_number + self._buffer.count("\n", self._offset, position)
        return f"{self._name}, line {line_number}"


class _SpooledList(list[Any]):
    """The placeholder of a list whose items are in the spool. It equals no other value."""

    def __ne__(self, other: object) -> bool:
        return other is not self


def _find_record_list_key(fields: dict[str, Any], is_record: Callable[[dict[str, Any]], bool]) -> str | None:
    """Return the key of the list of records, if `fields` is only a wrapper around one."""
    keys = [key for key in fields if key.lower() in _LIST_KEYS and isinstance(fields[key], list)]
    return keys[0] if len(keys) == 1 and not is_record(fields) else None


def _create_size_error(location: str) -> InvalidInput:
    return InvalidInput(location, f"the record is over the limit of {MAX_BODY_BYTES // 2**20} MiB. Split it")


def _parse_constant(constant: str) -> None:
    """Return None for NaN, which pandas writes for a missing value. Raise `ValueError` for an infinity."""
    if constant != "NaN":
        raise ValueError(f"holds {constant}, which is not a JSON number")


def _build_json_object(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    """Return `pairs` as a dict. Raise `ValueError` if a key is repeated with a different value."""
    fields = dict(pairs)
    if (
        len(fields) < len(pairs)
        and (key := next((name for name, value in pairs if fields[name] != value), None)) is not None
    ):
        raise ValueError(f"has the key {json.dumps(key[:64])} twice, with different values")
    return fields
