"""The fast reader against astropy."""

import os
import string
import warnings

import numpy as np
import pytest
from astropy.io import fits
from hypothesis import example, given, settings
from hypothesis import strategies as st

from consdb_pipelines.errors import BadFileError
from consdb_pipelines.kpf.fits import fast, reference
from consdb_pipelines.kpf.fits.contents import MAX_HDUS, MAX_HEADER_CARDS, PRIMARY, NotUnderstoodError, Wanted
from consdb_pipelines.local import simulated_kpf_fits as writer
from consdb_pipelines_tests.kpf.support import comparable

NAMES = ("A", "DATE-MID", "2MASSID", "ENDTIME")
WANTED = [Wanted(PRIMARY, NAMES), Wanted("TELEMETRY", ("A",), ("keyword", "average"), or_last_unnamed=True)]
PRINTABLE = "".join(map(chr, range(32, 127)))


@pytest.fixture(scope="module")
def path(tmp_path_factory):
    return tmp_path_factory.mktemp("fits") / "file.fits"


def outcome(read, path):
    try:
        return comparable(read(path, WANTED))
    except BadFileError:
        return "bad"


def write_cards(path, images):
    header = writer.primary(image.ljust(80)[:80] for image in images).header
    path.write_bytes(header.decode().encode("latin-1")[: len(header.decode())])


values = st.one_of(
    st.floats().map(repr),
    st.floats(allow_nan=False).map(lambda number: f"{number:.6E}"),
    st.integers().map(str),
    st.sampled_from(["T", "F", "", "1.5D3", "1E5", "(1, 2)", "NaN", "- 5", "1_0", "+.5", "007", "'HD: 1'"]),
    st.text("0123456789+-.EeD ", max_size=8),
    st.text(PRINTABLE, max_size=30).map(lambda text: "'" + text.replace("'", "''") + "'"),
    st.text("a'/ &:1", max_size=8).map(lambda text: f"'{text}'"),
    st.text(PRINTABLE + "\0\t\n\xe9", max_size=10),
)
comments = st.sampled_from(["", " / note", "/", " / it's ", " / 'a' / b", " junk"])
usual_starts = st.sampled_from([f"{name:<8}= " for name in (*NAMES, "OTHER")] + ["CONTINUE  ", "COMMENT "])
odd_starts = st.sampled_from(
    [
        "a       = ",
        " A      = ",
        "A= ",
        "A       =",
        "A         ",
        "HIERARCH A = ",
        "HIERARCH LONG NAME = ",
        " " * 8,
    ]
)


def card_images(starts):
    return st.tuples(starts, st.sampled_from(["", " " * 9]), values, comments).map("".join)


@settings(max_examples=600)
@given(st.lists(card_images(usual_starts), max_size=6), st.lists(card_images(odd_starts), max_size=1))
@example(["A       = 'HD: 10700'"], [])
def test_any_cards_read_as_astropy_reads_them(path, usual, odd):
    write_cards(path, ["FIRST   = 1", *odd, *usual])
    assert outcome(fast.read, path) == outcome(reference.read, path)


@given(
    st.dictionaries(
        st.sampled_from(NAMES),
        st.booleans() | st.integers(-(2**63), 2**63) | st.floats(allow_nan=False, allow_infinity=False)
        | st.text(PRINTABLE, max_size=200),
    )
)  # fmt: skip
def test_whatever_astropy_writes_in_a_header_is_understood(path, cards):
    fits.PrimaryHDU(header=fits.Header(cards)).writeto(path, overwrite=True)
    assert outcome(fast.read_plain, path) == outcome(reference.read, path)


@st.composite
def tables(draw):
    rows = draw(st.integers(0, 4))
    text = st.text(string.ascii_letters + " .-1\0", max_size=6)
    forms = {"6A": text, "D": st.floats(), "E": st.floats(width=32), "L": st.booleans()}
    forms |= {form: st.integers(0, 200) for form in "BIJK"} | {"2D": st.tuples(st.floats(), st.floats())}
    columns = []
    for name in draw(st.lists(st.sampled_from(["keyword", "AVERAGE", "units"]), unique=True, min_size=1)):
        form = draw(st.sampled_from(["6A", "D", *forms]))
        cells = draw(st.lists(forms[form], min_size=rows, max_size=rows))
        options = draw(st.sampled_from([{}, {"null": 0}, {"bzero": 5}])) if form == "J" else {}
        columns.append(fits.Column(name, form, array=np.array(cells) if rows else None, **options))
    return fits.BinTableHDU.from_columns(columns, name=draw(st.sampled_from(["telemetry", "OTHER", None])))


images = st.builds(
    lambda shape, kind: fits.ImageHDU(np.ones(shape, kind) if shape else None, name="IMAGE"),
    st.lists(st.integers(0, 12), max_size=4),
    st.sampled_from(["u1", "i2", "i4", "f4", "f8"]),
)


@settings(max_examples=150)
@given(st.lists(tables() | images, max_size=3), st.floats(0, 1), st.sampled_from([1, 80, 2880]))
def test_any_hdus_read_as_astropy_reads_them_whole_or_cut(path, hdus, share, step):
    with warnings.catch_warnings(action="ignore"):
        fits.HDUList([fits.PrimaryHDU(), *hdus]).writeto(path, overwrite=True)
    assert outcome(fast.read, path) == outcome(reference.read, path) != "bad"
    os.truncate(path, int(path.stat().st_size * share) // step * step)
    assert outcome(fast.read, path) == outcome(reference.read, path)


def telemetry(name="TELEMETRY"):
    return writer.table(name, {"keyword": "8A", "average": "8A"}, [(b"sensor", b"1.5 ")])


@settings(max_examples=300)
@given(
    st.lists(
        st.tuples(st.integers(0, 2), st.integers(0, 14 * 80), st.sampled_from(b" 019-'=AT\0\xff")),
        min_size=1,
        max_size=3,
    )
)
@example([(2, 21, ord("'"))])
@example([(1, 189, ord("0"))])
@example([(1, 643, 0xFF)])
def test_damaged_headers_give_values_or_a_cause_and_never_a_crash(path, damage):
    hdus = [writer.primary([writer.card("A", 1.5)]), writer.image("IMAGE", (3, 2)), telemetry()]
    for number, position, byte in damage:
        header = bytearray(hdus[number].header)
        header[position] = byte
        hdus[number] = hdus[number]._replace(header=bytes(header))
    writer.write(path, hdus)
    ours, astropys = outcome(fast.read, path), outcome(reference.read, path)
    # We need not refuse a file for damage to a card that we pass over.
    assert ours == astropys or astropys == "bad"


def test_what_the_fast_reader_does_not_understand_goes_to_astropy(path):
    columns = [fits.Column("keyword", "A8", array=["sensor"]), fits.Column("average", "F8.2", array=[1.5])]
    ascii_table = fits.TableHDU.from_columns(columns, name="TELEMETRY")
    fits.HDUList([fits.PrimaryHDU(np.ones((2, 2))), ascii_table]).writeto(path, overwrite=True)
    with pytest.raises(NotUnderstoodError):
        fast.read_plain(path, WANTED)
    assert fast.read(path, WANTED)["TELEMETRY"].columns == {"keyword": ["sensor"], "average": [1.5]}


def test_only_the_last_hdu_may_be_telemetry_without_a_name(path):
    writer.write(path, [writer.primary([]), telemetry("")])
    assert fast.read_plain(path, WANTED)["TELEMETRY"].columns["average"] == ["1.5"]
    writer.write(path, [writer.primary([]), telemetry(""), writer.image("IMAGE", (1,))])
    assert "TELEMETRY" not in fast.read_plain(path, WANTED)


@pytest.mark.parametrize(
    ("hdus", "cause"),
    [
        ([], "is empty"),
        ([writer.Hdu(b"<html>")], "not a FITS file"),
        ([writer.primary([]), writer.Hdu(b"", 10 * 2880)], "no whole HDU begins at byte 2,880"),
        ([writer.Hdu(b"SIMPLE  =", 10**10)], f"limit of {MAX_HEADER_CARDS:,} cards"),
        ([writer.primary([]), *[writer.image("X", ())] * MAX_HDUS], "more HDUs than the limit"),
        ([writer.primary([]), writer.table("TELEMETRY", {"keyword": "8A"}, 10**9)], "over the limit"),
    ],
)
def test_a_bad_or_outsize_file_is_refused_with_its_cause(path, hdus, cause):
    writer.write(path, hdus)
    with pytest.raises(BadFileError, match=cause):
        fast.read(path, WANTED)
