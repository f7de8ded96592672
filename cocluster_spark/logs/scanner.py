"""Compiled loops that find fields in log text. None of them backtracks, so time is linear in the text.

A span is a start and an end in `data`, the bytes of many lines. A field that a line lacks has an empty span.
"""

import numpy as np

from cocluster_spark.jit import kernel

Array = np.ndarray

# What a field must look like. These checks keep a line out of a format that is not its own.
TEXT, WORD, LIST, USER, SERVER_NAME, STATUS, NUMBER, TIME, PATH, METHOD, ADDRESS = range(11)

TAB, RETURN, SPACE, QUOTE, COMMA, DASH, DOT, SLASH, COLON, BACKSLASH = b'\t\r ",-./:\\'
OPEN_OBJECT, CLOSE_OBJECT, OPEN_ARRAY, CLOSE_ARRAY = b"{}[]"
MAX_JSON_DEPTH = 32
# What became of a line in `scan_format`. With WRONG_HEAD, it failed within the first HEAD_STEPS steps.
MISFIT, WRONG_HEAD, FITS = range(3)
HEAD_STEPS = 6
HASH_FACTOR, HASH_MASK = 1_000_003, (1 << 42) - 1


@kernel
def is_digit(byte: int) -> bool:
    return 48 <= byte <= 57


@kernel
def is_letter(byte: int) -> bool:
    return 97 <= (byte | 32) <= 122


@kernel
def trim(data: Array, starts: Array, ends: Array) -> None:
    """Move each span's ends past white space, control bytes and a byte-order mark."""
    for line in range(len(starts)):
        start, end = starts[line], ends[line]
        if end - start >= 3 and data[start] == 0xEF and data[start + 1] == 0xBB and data[start + 2] == 0xBF:
            start += 3
        while start < end and data[start] <= SPACE:
            start += 1
        while start < end and data[end - 1] <= SPACE:
            end -= 1
        starts[line], ends[line] = start, end


@kernel
def _allows_space(kind: int, size: int, before: int, after: int) -> bool:
    """Whether a field of `size` bytes so far may go on past a space between these two bytes."""
    if kind == USER:
        return size <= 64 and before != DASH and after != DASH
    return kind in (TEXT, LIST, TIME, PATH)


@kernel
def _looks_like(kind: int, data: Array, start: int, end: int) -> bool:
    if end == start:
        return kind in (LIST, USER, NUMBER)
    first = data[start]
    if end - start == 1 and first == DASH:
        return kind != SERVER_NAME and kind != TIME
    if kind == TIME:
        return is_digit(first)
    if kind == PATH:
        return first == SLASH or first == 42 or (first == 104 and end - start > 7)  # "*" or "http..."
    digits = letters = colons = dots = 0
    for at in range(start, end):
        byte = data[at]
        if byte == SPACE and not _allows_space(kind, at - start, data[at - 1], data[at + 1]):
            return False
        if byte == QUOTE and kind != USER:
            return False
        digits += is_digit(byte)
        letters += is_letter(byte)
        colons += byte == COLON
        dots += byte == DOT
    size = end - start
    if kind == STATUS:
        return digits == size == 3 or (size == 2 and first == DASH)
    if kind == NUMBER:
        return size <= 18 and digits == size - (first == 43)  # HAProxy may write "+"
    if kind == METHOD:
        return is_letter(first) and dots + colons == 0
    if kind == ADDRESS:
        return first != SLASH and (colons >= 2 or (dots == 3 and letters == 0))
    if kind == SERVER_NAME:
        return (letters > 0 or first == 95) and colons < 2 and data[end - 1] != COMMA
    return True


@kernel
def scan_format(
    data: Array, starts: Array, ends: Array, steps: Array, literals: Array, is_open: bool, spans: Array
) -> Array:
    """For each line, whether it FITS a format. Fills spans[slot, 0 or 1, line].

    A step is a field and the literal text after it: (kind, slot, spaces within, literal's start, its end).
    The first step has only a literal. With `is_open`, a line may go on with more fields.
    """
    results = np.full(len(starts), MISFIT, np.int8)
    # Most formats are not a line's own, and its last byte or its first few words tell so.
    last_byte = SPACE if is_open or steps[-1, 3] == steps[-1, 4] else literals[steps[-1, 4] - 1]
    for line in range(len(starts)):
        at, end = starts[line], ends[line]
        if last_byte != SPACE and data[end - 1] != last_byte:
            continue
        for step in range(len(steps)):
            kind, slot, spaces = steps[step, 0], steps[step, 1], steps[step, 2]
            literal, size = steps[step, 3], steps[step, 4] - steps[step, 3]
            start = at
            stop = literals[literal] if size else SPACE
            other = TAB if stop == SPACE else BACKSLASH if stop == QUOTE else stop
            found = False
            while True:
                if step:
                    while at < end and data[np.uint64(at)] != stop and data[np.uint64(at)] != other:
                        at += 1
                if at + size > end:
                    break
                if step and at < end and data[at] == BACKSLASH and stop == QUOTE:
                    at += 2
                    continue
                found = True
                for offset in range(size):
                    byte, wanted = data[at + offset], literals[literal + offset]
                    if byte != wanted and not (byte == TAB and wanted == SPACE):
                        found = False
                        break
                if not step:
                    break
                if stop == SPACE and at < end and (spaces > 0 or (kind == LIST and data[at - 1] == COMMA)):
                    found, spaces = False, spaces - 1
                if found and stop == QUOTE and step + 1 < len(steps) and steps[step + 1, 0] == STATUS:
                    # Old servers do not escape a quote within the request.
                    found = at + size < end and (is_digit(data[at + size]) or data[at + size] == DASH)
                if found or (
                    data[at] == SPACE and not _allows_space(kind, at - start, data[at - 1], data[at + 1])
                ):
                    break
                at += 1
            if not found or (step and kind != TEXT and not _looks_like(kind, data, start, at)):
                results[line], at = WRONG_HEAD if step < HEAD_STEPS else MISFIT, -1
                break
            if slot >= 0:
                spans[slot, 0, line], spans[slot, 1, line] = start, at
            at += size
        if at == end:
            results[line] = FITS
        elif at >= 0 and is_open and data[at] <= SPACE:
            # An unclosed quote shows a line cut short, and a carriage return several lines.
            in_quotes = False
            while at < end and data[at] != RETURN:
                in_quotes ^= data[at] == QUOTE
                at += 2 if data[at] == BACKSLASH else 1
            results[line] = FITS if at >= end and not in_quotes else MISFIT
    return results


@kernel
def hash_key(parent: int, data: Array, start: int, end: int) -> int:
    """Names a JSON key under its parent's hash, whatever its letter case, with "-" and "_" alike."""
    value = parent + 1
    for at in range(start, end):
        byte = DASH if data[at] == 95 else data[at] | 32
        value = (value * HASH_FACTOR + byte) & HASH_MASK
    return value


@kernel
def scan_json(data: Array, starts: Array, ends: Array, keys: Array, slots: Array, spans: Array) -> Array:
    """Which lines are whole JSON objects. Fills spans[slot] with the value of the best key for each slot.

    `keys` are sorted hashes, and slots[key] is (slot, rank). Of an array, the first value is taken.
    """
    fits = np.zeros(len(starts), np.bool_)
    path = np.zeros(MAX_JSON_DEPTH + 1, np.int64)
    in_array = np.zeros(MAX_JSON_DEPTH + 1, np.bool_)
    ranks = np.empty(len(spans), np.int64)
    for line in range(len(starts)):
        at, end = starts[line], ends[line]
        if data[at] != OPEN_OBJECT:
            continue
        ranks[:] = len(keys)
        depth, key, wants_key = 0, 0, False
        while at < end:
            byte = data[at]
            start = at
            at += 1
            if byte in (OPEN_OBJECT, OPEN_ARRAY):
                if depth == MAX_JSON_DEPTH:
                    break
                depth += 1
                path[depth], in_array[depth], wants_key = key, byte == OPEN_ARRAY, byte == OPEN_OBJECT
            elif byte in (CLOSE_OBJECT, CLOSE_ARRAY):
                depth -= 1
                if depth == 0:
                    fits[line] = at == end
                    break
            elif byte == COMMA:
                key, wants_key = path[depth], not in_array[depth]
            elif byte > SPACE and byte != COLON:
                if byte == QUOTE:
                    start = at
                    while at < end and data[np.uint64(at)] != QUOTE:
                        at += 2 if data[np.uint64(at)] == BACKSLASH else 1
                    stop = min(at, end)
                    at += 1
                else:
                    while at < end and data[at] > SPACE and data[at] != COMMA and (data[at] | 32) != 125:
                        at += 1
                    stop = start if byte == 110 else at  # null
                if wants_key:
                    key, wants_key = hash_key(path[depth], data, start, stop), False
                    continue
                index = np.searchsorted(keys, key)
                if index < len(keys) and keys[index] == key and stop > start:
                    slot, rank = slots[index, 0], slots[index, 1]
                    if rank < ranks[slot] and not (stop - start == 1 and data[start] == DASH):
                        ranks[slot], spans[slot, 0, line], spans[slot, 1, line] = rank, start, stop
    return fits


@kernel
def gather(data: Array, starts: Array, ends: Array) -> tuple[Array, Array]:
    """The spans side by side, as the offsets and values of an Arrow array. A lone dash becomes empty."""
    offsets = np.zeros(len(starts) + 1, np.int32)
    values = np.empty((ends - starts).sum(), np.uint8)
    filled = 0
    for row in range(len(starts)):
        start, size = starts[row], ends[row] - starts[row]
        if size != 1 or data[start] != DASH:
            for offset in range(size):
                values[np.uint64(filled + offset)] = data[np.uint64(start + offset)]
            filled += size
        offsets[row + 1] = filled
    return offsets, values


@kernel
def integers(data: Array, starts: Array, ends: Array) -> Array:
    """Each span as a number: -1 where it has no digits, and 0 where it is negative."""
    numbers = np.empty(len(starts), np.int64)
    for row in range(len(starts)):
        start, number = starts[row], -1
        for at in range(start, min(ends[row], start + 18)):
            if is_digit(data[at]):
                number = max(number, 0) * 10 + data[at] - 48
            elif at > start:
                break
        numbers[row] = min(number, 0) if data[start] == DASH else number
    return numbers
