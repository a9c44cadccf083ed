"""Writing a sequential Huffman scan: decoded MCUs are re-encoded, the rest is copied bitwise."""

import numpy as np
from numpy.typing import NDArray

from streetveil.compiled import compiled, compiled_helper, inlined
from streetveil.media.jpeg.decoder import Ints, Rows, Words, peek

Bytes = NDArray[np.uint8]
#: The bits not yet written, their count, and the number of bytes written.
State = tuple[int, int, int]

MISSING_SYMBOL, OUT_OF_ROOM = -1, -2
# More than one block, or one step of copying, can write, even if every byte is stuffed.
_MARGIN_BYTES = 1024


@inlined
def _put_bits(out: Bytes, state: State, bits: int, count: int) -> State:
    held, pending, size = state
    held, pending = (held & 0xFF) << count | bits, pending + count
    while pending >= 8:
        pending -= 8
        byte = held >> pending & 0xFF
        out[size], out[size + 1] = byte, 0
        size += 2 if byte == 0xFF else 1
    return held, pending, size


@compiled_helper
def _copy_bits(out: Bytes, state: State, words: Words, start: int, stop: int) -> State:
    for at in range(start, stop, 32):
        if state[2] + _MARGIN_BYTES > len(out):
            return 0, 0, OUT_OF_ROOM
        count = min(stop - at, 32)
        state = _put_bits(out, state, peek(words, at) >> (32 - count), count)
    return state


@compiled_helper
def _encode_block(
    out: Bytes, state: State, block: NDArray[np.int16], dc_step: int, dc_codes: Ints, ac_codes: Ints
) -> State:
    if state[2] + _MARGIN_BYTES > len(out):
        return 0, 0, OUT_OF_ROOM
    last = 63
    while last and block[last] == 0:
        last -= 1
    zeros = 0
    # One step past the last coefficient writes the end of the block, unless the block is full.
    for index in range(min(last + 2, 64)):
        value = 0 if index > last else block[index] + 0 if index else dc_step
        if value == 0 and 0 < index <= last and zeros < 15:
            zeros += 1
            continue
        size = 0
        while abs(value) >> size:
            size += 1
        code = 0 if size > 15 else ac_codes[zeros << 4 | size] if index else dc_codes[size]
        if code == 0:
            return 0, 0, MISSING_SYMBOL
        extra = value if value >= 0 else value + (1 << size) - 1
        state, zeros = _put_bits(out, state, code >> 8 << size | extra, (code & 255) + size), 0
    return state


@compiled
def write_scan(
    out: Bytes,
    words: Words,
    extents: Ints,
    interval: int,
    codes: Ints,
    plan: Ints,
    rows: Rows,
    coefficients: NDArray[np.int16],
    spans: Ints,
    predictions: Ints,
) -> int:
    """Write a scan into `out`, and return its size, `MISSING_SYMBOL` or `OUT_OF_ROOM`.

    `extents` holds the first and last position of each restart interval, `codes` comes from
    `huffman.build_encode_table`, and the rest is as `decoder.walk` left it, with `rows` flat. The
    MCU after a changed one must be among the rows too, since its DC value is coded as a difference.
    If `spans` is empty, every MCU is a row, and nothing is copied.
    """
    state, dc = (0, 0, 0), np.zeros(4, np.int64)
    for number in range(len(extents)):
        if number:
            out[state[2]], out[state[2] + 1] = 0xFF, 0xD0 + (number - 1) % 8
            state = (0, 0, state[2] + 2)
        at, first = extents[number, 0], number * interval
        dc[:] = 0
        for unit in range(first, min(first + interval, len(rows))):
            row = rows[unit]
            if row < 0:
                continue
            if len(spans):
                if unit > first and rows[unit - 1] < 0:
                    state = _copy_bits(out, state, words, at, spans[row, 0])
                    for component in range(4):
                        dc[component] = predictions[row, component]
                at = spans[row, 1]
            for step in range(len(plan)):
                if state[2] < 0:
                    return state[2]
                component, block = plan[step, 0], coefficients[row, plan[step, 3]]
                dc_codes, ac_codes = codes[plan[step, 1]], codes[plan[step, 2]]
                dc_step = block[0] - dc[component]
                state = _encode_block(out, state, block, dc_step, dc_codes, ac_codes)
                dc[component] = block[0]
            if state[2] < 0:
                return state[2]
        state = _copy_bits(out, state, words, at, extents[number, 1])
        if state[2] < 0:
            return state[2]
        padding = -state[1] % 8
        state = _put_bits(out, state, (1 << padding) - 1, padding)
    return state[2]
