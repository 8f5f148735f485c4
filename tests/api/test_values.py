import pytest
from hypothesis import given
from hypothesis import strategies as st

from kubette.api.quantity import Quantity, parse_quantity
from kubette.api.timestamps import format_age, format_time, parse_time

CANONICAL = {
    "0.5": "500m",
    "1000m": "1",
    "1500": "1500",
    "2000": "2k",
    "1.5Gi": "1536Mi",
    "1024Ki": "1Mi",
    "0.5Ki": "512",
    "0.1Ki": "102400m",
    "12e6": "12e6",
    "1e2": "100",
    "1E": "1E",
    "0.0000000001": "1n",
    "-0.25": "-250m",
    "0Gi": "0",
    "100Ei": "9223372036854775807",
}


@pytest.mark.parametrize(("written", "canonical"), CANONICAL.items())
def test_quantities_print_in_canonical_form(written, canonical):
    assert str(parse_quantity(written)) == canonical


@pytest.mark.parametrize("text", ["", "1 Gi", "1GB", "1ki", "one", "1e999999999", "1" * 5000, "٣"])
def test_bad_quantities(text):
    with pytest.raises(ValueError, match="quantit"):
        parse_quantity(text)


@given(st.integers(-(10**27), 10**27), st.sampled_from(["decimal", "binary", "exponent"]))
def test_a_printed_quantity_reads_back(nanos, style):
    assert parse_quantity(str(Quantity(nanos, style))).nanos == nanos


@given(st.integers(-(10**10), 10**11))
def test_a_printed_time_reads_back(seconds):
    assert parse_time(format_time(seconds)) == seconds


def test_ages():
    ages = {119: "119s", 130: "2m10s", 600: "10m", 11000: "3h3m", 90000: "25h", 180000: "2d2h", 10**8: "3y62d"}
    assert {seconds: format_age(seconds) for seconds in ages} == ages
