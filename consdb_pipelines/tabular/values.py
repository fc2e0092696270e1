"""A file's cells as values of a table's column. What does not convert is refused, never rounded."""

from contextlib import suppress
from dataclasses import dataclass

import pyarrow as pa
import pyarrow.compute as pc

from consdb_pipelines.errors import BadFileError

_ABSENT = ["", "nan", "-nan", "null", "none", "na", "n/a", "#n/a", "<na>", "--", "\\n"]
_NUMBER = r"(?i)^[+-]?((\d+\.?\d*|\.\d+)(e[+-]?\d+)?|inf|infinity)$"
# A spreadsheet rewrites a long id as 2.02605E+12, which is another id. Only plain digits will do.
_ID = r"^-?\d{1,19}(\.0*)?$"
# The server would guess the order of day and month in any other spelling.
_TIME = r"^\d{4}[-/]\d\d?[-/]\d\d?([ T]\d|$)"
_THOUSANDS_POINT = r"^[+-]?[1-9]\d{0,2}\.\d{3}$"
_INTEGER_BITS = {"int2": 15, "int4": 31}
_MANTISSA_BITS = {16: 11, 32: 24, 64: 53}


@dataclass(frozen=True)
class Converted:
    values: pa.Array  # null where absent or refused
    refused: pa.Array  # true where refused
    expected: str


def convert_column(name: str, cells: pa.Array, postgres_type: str, *, decimal_commas: bool) -> Converted:
    try:
        return convert(cells, postgres_type, decimal_commas=decimal_commas)
    except pa.ArrowNotImplementedError:
        raise BadFileError(f"column {name} holds {cells.type}, not numbers or text") from None


def convert(cells: pa.Array, postgres_type: str, *, decimal_commas: bool = False) -> Converted:
    """Raises Arrow's errors for a column that is neither numbers nor text."""
    numeric = pa.types.is_integer(cells.type) or pa.types.is_floating(cells.type)
    if pa.types.is_floating(cells.type):
        cells = _keep(cells, pc.invert(pc.is_nan(cells)))
    elif not numeric:
        cells = cells.cast(pa.string())

    if postgres_type == "int8":
        cells = cells if numeric else _without_absent(cells)
        values, expected = _ids(cells), "an exact id in plain digits"
    elif postgres_type == "float4" and cells.type == pa.float32():
        # As doubles they would be written, and parsed, with twice the digits.
        values, expected = cells, "a number"
    elif postgres_type in _INTEGER_BITS or postgres_type.startswith("float"):
        cells, values = (
            (cells, cells.cast(pa.float64(), safe=False)) if numeric else _numbers(cells, decimal_commas)
        )
        expected = "a number" + (" with the file's decimal comma" if decimal_commas else "")
        if bits := _INTEGER_BITS.get(postgres_type):
            values, expected = _integers(values, bits), f"an integer of {bits + 1} bits in plain digits"
    elif postgres_type.startswith("timestamp"):
        cells = _without_absent(cells.cast(pa.string()))
        values, expected = _keep(cells, pc.match_substring_regex(cells, _TIME)), "a time with the year first"
    else:
        # The server judges text and flags.
        cells = values = _without_absent(cells.cast(pa.string()))
        expected = postgres_type
    return Converted(values, pc.and_(cells.is_valid(), values.is_null()), expected)


def _keep(cells: pa.Array, wanted: pa.Array) -> pa.Array:
    return pc.if_else(wanted, cells, None)


def _without_absent(text: pa.Array) -> pa.Array:
    text = pc.utf8_trim_whitespace(text)
    return _keep(text, pc.invert(pc.is_in(pc.utf8_lower(text), pa.array(_ABSENT))))


def _numbers(text: pa.Array, decimal_commas: bool) -> tuple[pa.Array, pa.Array]:
    """The cells that are not absent, and their values."""
    if not decimal_commas:
        with suppress(pa.ArrowInvalid):
            values = text.cast(pa.float64())
            values = _keep(values, pc.invert(pc.is_nan(values)))
            return values, values
    # Typeset tables have a true minus sign.
    usable = text = pc.replace_substring(_without_absent(text), "\N{MINUS SIGN}", "-")
    if decimal_commas:
        # Where the comma is decimal, 1.250 may well be thousands.
        usable = _keep(text, pc.invert(pc.match_substring_regex(text, _THOUSANDS_POINT)))
        usable = pc.replace_substring(usable, ",", ".")
    return text, _keep(usable, pc.match_substring_regex(usable, _NUMBER)).cast(pa.float64())


def _integers(numbers: pa.Array, bits: int) -> pa.Array:
    exact = pc.and_(pc.equal(pc.floor(numbers), numbers), pc.less(pc.abs(numbers), float(2**bits)))
    return _keep(numbers, exact).cast(pa.int64())


def _ids(cells: pa.Array) -> pa.Array:
    if pa.types.is_signed_integer(cells.type):
        return cells.cast(pa.int64())
    if pa.types.is_floating(cells.type):
        # The writer made these floats, as pandas does beside blanks. Trust those that lost nothing.
        return _integers(cells.cast(pa.float64()), _MANTISSA_BITS[cells.type.bit_width])
    text = cells.cast(pa.string())
    digits = _keep(text, pc.match_substring_regex(text, _ID))
    wide = pc.replace_substring_regex(digits, r"\..*", "").cast(pa.decimal128(19, 0))
    return _keep(wide, pc.less(pc.abs(wide), pa.scalar(2**63, wide.type))).cast(pa.int64())
