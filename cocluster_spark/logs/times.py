"""Times as servers and spreadsheets spell them, read without regard to the machine's locale."""

import re

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from cocluster_spark.jit import kernel
from cocluster_spark.logs.scanner import COLON, COMMA, DASH, DOT, is_digit, is_letter
from cocluster_spark.store.table import TIMESTAMP

Array = np.ndarray

# How to read a date such as 03/04/2025.
UNKNOWN_ORDER, DAY_FIRST, MONTH_FIRST = range(3)

BAD = -1
SECOND = 1_000_000
LAST_YEAR = 2199
DAYS_BEFORE_MONTH = np.cumsum([0, 31, 28, 31, 30, 31, 30, 31, 31, 30, 31, 30, 31])
SHORTHANDS = {"%T": "%H:%M:%S", "%F": "%Y-%m-%d", "%R": "%H:%M", "%D": "%m/%d/%y", "%e": "%d", "%h": "%b"}


def _words(text: str) -> Array:
    return np.array([int.from_bytes(word.encode()) for word in text.split()])


MONTHS = _words("jan feb mar apr may jun jul aug sep oct nov dec")
FILLERS = _words("t at st nd rd th mon tue wed thu fri sat sun")
UTC_NAMES = _words("z utc gmt")
AM, PM = _words("am pm").tolist()


def parse_times(
    texts: pa.Array, zone: str, pattern: str | None = None, order: int = UNKNOWN_ORDER
) -> pa.Array:
    """UTC timestamps, null where the text is no time. `zone` is for texts without an offset.

    `pattern` is in strftime's language. Without one, see `_read_time` for the spellings.
    """
    if pattern:
        pattern = spelled_out(pattern)
        read = pd.to_datetime(texts.cast(pa.string()).to_pandas(), format=pattern, errors="coerce", utc=True)
        micros = pa.array(read).cast(TIMESTAMP, safe=False).cast(pa.int64()).fill_null(BAD).to_numpy()
        is_local = np.full(len(texts), "%z" not in pattern.lower())
    else:
        _, offsets, data = texts.buffers()
        bounds = np.frombuffer(offsets, np.int32, len(texts) + 1, 4 * texts.offset).astype(np.int64)
        micros, is_local = _read_times(np.frombuffer(bytearray(data or b""), np.uint8), bounds, order)
    times = pa.array(micros, TIMESTAMP, mask=micros < 0)
    if zone == "UTC" or not is_local.any():
        return times
    local = pc.assume_timezone(
        times.cast(pa.timestamp("us")), zone, ambiguous="earliest", nonexistent="latest"
    )
    return pc.if_else(is_local, local.cast(TIMESTAMP), times)


def spelled_out(pattern: str) -> str:
    return re.sub("%.", lambda code: SHORTHANDS.get(code[0], code[0]), pattern)


@kernel
def _read_times(data: Array, bounds: Array, order: int) -> tuple[Array, Array]:
    micros = np.empty(len(bounds) - 1, np.int64)
    is_local = np.empty(len(micros), np.bool_)
    parts = np.empty(6, np.int64)
    for row in range(len(micros)):
        micros[row], is_local[row] = _read_time(data, bounds[row], bounds[row + 1], order, parts)
    return micros, is_local


@kernel
def _place(word: int, words: Array) -> int:
    for place in range(len(words)):
        if words[place] == word:
            return place
    return -1


@kernel
def _read_time(data: Array, at: int, end: int, order: int, parts: Array) -> tuple[int, bool]:
    """Microseconds since 1970, and whether the text lacks an offset.

    The text is a count of seconds, or of thousandths, millionths or billionths of one; or a date in three
    parts, whose month may be an English name, then perhaps a time of day, AM or PM, and an offset.
    """
    count = fraction = offset = sign = first_digits = half_day = before = 0
    month_at, is_local = -1, True
    while at < end:
        start, value = at, 0
        if is_letter(data[at]):
            while at < end and is_letter(data[at]):
                value = value * 256 + (data[at] | 32) if at - start < 3 else value
                at += 1
            if count < 2 and month_at < 0 and _place(value, MONTHS) >= 0:
                parts[count], month_at = _place(value, MONTHS) + 1, count
                count += 1
            elif value in (AM, PM):
                half_day = value
            elif _place(value, UTC_NAMES) >= 0:
                is_local = False
            elif _place(value, FILLERS) < 0:
                return BAD, False
        elif is_digit(data[at]):
            while at < end and is_digit(data[at]):
                value = value * 10 + data[at] - 48 if at - start < 16 else value
                at += 1
            digits = at - start
            if before in (DOT, COMMA) and (count == 6 or first_digits > 8):
                fraction = value * 10 ** max(6 - digits, 0) // 10 ** max(min(digits, 16) - 6, 0)
            elif count >= 5 and not sign and before in (DASH, 43):  # "+"
                sign, is_local = -1 if before == DASH else 1, False
                offset = value // 100 * 60 + value % 100 if digits > 2 else value * 60
            elif sign and before == COLON:
                offset += value
            elif count < 6 and not sign:
                parts[count], first_digits = value, first_digits if count else digits
                count += 1
            else:
                return BAD, False
        else:
            at += 1
        before = data[at - 1]

    if count == 1 and first_digits in (9, 10, 13, 16, 19):
        micros = parts[0] * SECOND + fraction if first_digits <= 10 else parts[0]
        return micros * 1000 if first_digits == 13 else micros, False
    if count < 3 or count == 4 or offset > 18 * 60:
        return BAD, False
    parts[count:] = 0
    if first_digits == 4:
        year, month, day = parts[0], parts[1], parts[2]
    elif month_at == 1 or (month_at < 0 and order == DAY_FIRST):
        day, month, year = parts[0], parts[1], parts[2]
    elif month_at == 0 or order == MONTH_FIRST:
        month, day, year = parts[0], parts[1], parts[2]
    else:
        return BAD, False
    days = _days_since_1970(year + (0 if year > 99 else 2000 if year < 70 else 1900), month, day)
    hour = parts[3] % 12 + (12 if half_day == PM else 0) if half_day and parts[3] <= 12 else parts[3]
    if days < 0 or hour > 23 or parts[4] > 59 or parts[5] > 60:
        return BAD, False
    return (
        ((days * 24 + hour) * 60 + parts[4] - sign * offset) * 60 + parts[5]
    ) * SECOND + fraction, is_local


@kernel
def _days_since_1970(year: int, month: int, day: int) -> int:
    if not (1970 <= year <= LAST_YEAR and 1 <= month <= 12):
        return BAD
    is_leap = year % 4 == 0 and year != 2100
    if not 1 <= day <= DAYS_BEFORE_MONTH[month] - DAYS_BEFORE_MONTH[month - 1] + (is_leap and month == 2):
        return BAD
    leap_days = (year - 1969) // 4 - (year > 2100) + (is_leap and month > 2)
    return (year - 1970) * 365 + leap_days + DAYS_BEFORE_MONTH[month - 1] + day - 1
