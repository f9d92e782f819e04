import pytest

from deadheat.reports import units
from deadheat.reports.units import Load


@pytest.mark.parametrize(
    ("write", "value", "expected"),
    [
        (units.number, 0, "0"),
        (units.number, 0.00421, "0.00421"),
        (units.number, 9.996, "10.0"),
        (units.number, 99.96, "100"),
        (units.number, 123456.7, "123,457"),
        (units.quantity, 99_999.4, "99,999"),
        (units.quantity, 99_999.6, "100k"),
        (units.quantity, 999_600, "1.00M"),
        (units.quantity, 3_027_600, "3.03M"),
        (units.quantity, 2.5e9, "2.50B"),
        (units.duration_ms, 55.14, "55.1 ms"),
        (units.duration_ms, 999.6, "1.00 s"),
        (units.duration_ms, 61_250.1, "61.3 s"),
        (units.share, 0, "0%"),
        (units.share, 0.002, "<1%"),
        (units.share, 0.998, ">99%"),
        (units.load, Load(concurrency=1), "1 user"),
        (units.load, Load(concurrency=1024.0), "1,024 users"),
        (units.load, Load(rate=2.5), "a rate of 2.5/s"),
        (units.load, Load(speed=2), "2× speed"),
        (units.load_id, Load(concurrency=1024.0), "concurrency 1,024"),
        (units.load_id, Load(rate=2.5), "rate 2.5/s"),
        (units.load_id, Load(speed=2), "speed 2×"),
        (units.load_from_id, "concurrency 1,024", Load(concurrency=1024)),
        (units.load_from_id, "rate 2.5/s", Load(rate=2.5)),
        (units.load_from_id, "speed 2×", Load(speed=2)),
        (units.load_from_id, "any load", None),
    ],
)
def test_figures_are_rounded_before_their_unit_is_chosen(write, value, expected):
    assert write(value) == expected


@pytest.mark.parametrize("write", [units.number, units.quantity, units.duration_ms, units.share])
def test_what_was_not_measured_is_a_dash(write):
    assert write(None) == "–"
