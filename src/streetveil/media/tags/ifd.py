"""TIFF directories, of which EXIF is made. Values stay raw bytes, so they are copied exactly."""

import struct
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Literal, TypeAlias

Order = Literal["<", ">"]

BYTE, ASCII, SHORT, LONG, UNDEFINED = 1, 2, 3, 4, 7
_CODES = {1: "B", 2: "B", 3: "H", 4: "I", 5: "II", 6: "b", 7: "B", 8: "h", 9: "i", 10: "ii"}
_CODES |= {11: "f", 12: "d", 13: "I", 16: "Q", 18: "Q", 129: "B"}
_MAX_ENTRIES = 4096


@dataclass(frozen=True)
class Entry:
    """A tag's type, and its value in the file's byte order."""

    type: int
    value: bytes | memoryview

    @classmethod
    def of(cls, order: Order, type_: int, *numbers: int) -> "Entry":
        """Make an entry from integers."""
        return cls(type_, struct.pack(f"{order}{len(numbers)}{_CODES[type_]}", *numbers))

    def numbers(self, order: Order) -> list[float]:
        """The value as numbers. A fraction whose denominator is zero is NaN."""
        rows = struct.iter_unpack(order + _CODES[self.type], self.value)
        return [row[0] if len(row) == 1 else row[0] / (row[1] or float("nan")) for row in rows]


Directory: TypeAlias = Mapping[int, "Entry | Directory"]


class Reader:
    """Reads directories of a TIFF or BigTIFF. Anything out of bounds raises `ValueError`."""

    def __init__(self, data: bytes) -> None:
        if data[:4] not in (b"II*\0", b"MM\0*", b"II+\0", b"MM\0+"):
            raise ValueError("no TIFF header")
        self.order: Order = "<" if data[:2] == b"II" else ">"
        self._data = memoryview(data)
        big = b"+" in data[2:4]
        self._count, self._offset, self._width = ("Q", "Q", 8) if big else ("H", "I", 4)
        self.first: int = self._unpack(self._offset, self._width)[0]

    def directory(self, offset: int) -> tuple[dict[int, Entry | None], int]:
        """Read a directory's entries (None for a damaged one) and the next directory's offset."""
        (count,) = self._unpack(self._count, offset)
        if count > _MAX_ENTRIES:
            raise ValueError("too many entries")
        at, entries = offset + struct.calcsize(self._count), {}
        for _ in range(count):
            tag, type_, length, pointer = self._unpack(f"HH{self._offset * 2}", at)
            size = length * struct.calcsize("<" + _CODES.get(type_, "x"))
            start = at + 4 + self._width if size <= self._width else pointer
            whole = type_ in _CODES and start + size <= len(self._data)
            entries[tag] = Entry(type_, self._data[start : start + size]) if whole else None
            at += 4 + 2 * self._width
        ends = at + self._width > len(self._data)
        return entries, 0 if ends else self._unpack(self._offset, at)[0]

    def _unpack(self, codes: str, offset: int) -> tuple[int, ...]:
        if offset + struct.calcsize(self.order + codes) > len(self._data):
            raise ValueError("an offset points past the end")
        return struct.unpack_from(self.order + codes, self._data, offset)


HEADER_BYTES = 8


def write_tiff(order: Order, directory: Directory, picture: bytes = b"") -> bytes:
    """Write a header, `picture` at `HEADER_BYTES`, then a directory and those nested in it."""
    padding = b"\0" * (len(picture) % 2)
    first = HEADER_BYTES + len(picture) + len(padding)
    header = (b"II*\0" if order == "<" else b"MM\0*") + struct.pack(order + "I", first)
    return b"".join([header, picture, padding, _pack_directory(order, directory, first)])


def append_page(
    tiff: bytes, order: Order, describe: Callable[[int], Directory], picture: bytes
) -> bytes:
    """Add a second page to what `write_tiff` wrote. `describe` is given its picture's offset."""
    (first,) = struct.unpack_from(order + "I", tiff, 4)
    link = first + 2 + 12 * struct.unpack_from(order + "H", tiff, first)[0]
    picture += b"\0" * ((len(tiff) + len(picture)) % 2)
    second = len(tiff) + len(picture)
    linked = [tiff[:link], struct.pack(order + "I", second), tiff[link + 4 :]]
    return b"".join([*linked, picture, _pack_directory(order, describe(len(tiff)), second)])


def _pack_directory(order: Order, directory: Directory, offset: int) -> bytes:
    table, heap = [struct.pack(order + "H", len(directory))], b""
    heap_offset = offset + 2 + 12 * len(directory) + 4
    for tag, entry in sorted(directory.items()):
        here = heap_offset + len(heap)
        if not isinstance(entry, Entry):
            table.append(struct.pack(order + "HHII", tag, LONG, 1, here))
            heap += _pack_directory(order, entry, here)
            continue
        value = bytes(entry.value)
        count = len(value) // struct.calcsize("<" + _CODES[entry.type])
        if len(value) <= 4:
            table.append(struct.pack(order + "HHI4s", tag, entry.type, count, value))
        else:
            table.append(struct.pack(order + "HHII", tag, entry.type, count, here))
            heap += value + b"\0" * (len(value) % 2)
    return b"".join([*table, b"\0\0\0\0", heap])
