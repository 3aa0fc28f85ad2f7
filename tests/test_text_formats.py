"""Text in another format than in fit gives the same values, or a ValueError naming the column."""

import pickle

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_array_equal

from skrobust._preprocessing._encoding import TableEncoder
from skrobust._serialization._schemas import CODEC

pytestmark = pytest.mark.filterwarnings("error")

DATES = pd.date_range("2021-01-01", periods=80, freq="11D")
DATE_PATTERNS = ["%Y-%m-%d", "%Y%m%d", "%d/%m/%Y", "%m/%d/%Y", "%d.%m.%Y", "%m-%d-%Y", "%d %b %Y"]
NUMBER_STYLES = st.tuples(
    st.sampled_from(["{}", "${}", "{} €", "{} kg", "{} lb", "{}%"]),
    st.sampled_from([("", "."), (",", "."), (" ", "."), ("", ","), (".", ","), ("'", ".")]),
)


def fit_encoder(values):
    encoder = TableEncoder()
    encoder.learn(pd.DataFrame({"it": values}), None)
    return CODEC.load(pickle.loads(pickle.dumps(CODEC.dump(encoder))))


def read_values(encoder, values):
    return encoder.read(pd.DataFrame({"it": values}))[:, 0]


def format_numbers(numbers, style, decimal_count):
    template, (grouping_mark, decimal_mark) = style
    marks = str.maketrans({",": grouping_mark, ".": decimal_mark})
    return [template.format(f"{number:,.{decimal_count}f}".translate(marks)) for number in numbers]


def assert_equal_or_refused(encoder, values, expected):
    try:
        result = read_values(encoder, values)
    except ValueError as error:
        result, expected = str(error)[:11], "Column 'it'"
    assert_array_equal(result, expected)


@settings(max_examples=150)
@given(
    fit_style=NUMBER_STYLES,
    predict_style=NUMBER_STYLES,
    decimal_count=st.integers(0, 2),
    maximum=st.sampled_from([900, 3000, 5e6]),
    batch=st.lists(st.integers(1, 10**7), min_size=1, max_size=4),
)
def test_numbers_in_any_format_are_equal_or_refused(
    fit_style, predict_style, decimal_count, maximum, batch
):
    numbers = np.geomspace(20, maximum, 40).round(decimal_count)
    text = format_numbers(numbers, fit_style, decimal_count)
    encoder = fit_encoder(text)
    assert_array_equal(read_values(encoder, text), numbers)
    assert_array_equal(read_values(encoder, text[-1:]), numbers[-1:])
    expected = np.array(batch) / 10**decimal_count
    values = format_numbers(expected, predict_style, decimal_count)
    assert_equal_or_refused(encoder, values, expected)
    if fit_style[0] != predict_style[0] != "{}":
        with pytest.raises(ValueError, match="'it'"):
            read_values(encoder, values)


@settings(max_examples=80)
@given(
    fit_pattern=st.sampled_from(DATE_PATTERNS),
    predict_pattern=st.sampled_from([*DATE_PATTERNS, "%d/%m/%y", "%b %d, %Y"]),
    days=st.lists(st.integers(0, 2000), max_size=30),
)
def test_dates_in_any_format_are_equal_or_refused(fit_pattern, predict_pattern, days):
    # One day past 12 shows the order of the day and the month.
    batch = pd.Timestamp("2020-01-13") + pd.to_timedelta([0, *days], "D")
    encoder, expected = fit_encoder(DATES.strftime(fit_pattern)), batch.as_unit("s").asi8
    assert_array_equal(read_values(encoder, batch.strftime(fit_pattern)), expected)
    assert_equal_or_refused(encoder, batch.strftime(predict_pattern), expected)


@pytest.mark.parametrize(
    ("template", "value"),
    [
        ("{:,}", "1.234"),
        ("{}", "1,234"),
        ("{}", "1.234"),
        ("{} m2", "1.234 m2"),
        ("{} eV", "1.234 eV"),
        ("0,{}", "1.234"),
        ("{} cm", "5'11\""),
        ("{} kg", "3"),
        ("{} kg", "heavy"),
        ("${}", "2020-01-31"),
    ],
)
def test_single_row_in_another_format_is_refused(template, value):
    encoder = fit_encoder([template.format(number) for number in range(400, 2500, 50)])
    with pytest.raises(ValueError, match="'it'"):
        read_values(encoder, [value])


def test_lone_ambiguous_date_is_read_in_the_order_seen_in_fit():
    encoder = fit_encoder(DATES.strftime("%d/%m/%Y"))
    assert read_values(encoder, ["01/02/2022"]) == pd.Timestamp("2022-02-01").timestamp()


@pytest.mark.parametrize("trained", [range(30), [f"${n}" for n in range(30)], DATES.astype(str)])
@pytest.mark.parametrize(
    "placeholder", ["?", "", " ", "-", "n/a", "#N/A", "#DIV/0!", "NULL", "nan"]
)
def test_placeholder_is_missing_in_a_single_row(trained, placeholder):
    assert np.isnan(read_values(fit_encoder(trained), [placeholder])).all()


def test_training_column_with_strays_is_read_again_and_another_unit_is_refused():
    text = [f"{number} kg" for number in range(1, 99)] + ["500 g", "refused"]
    encoder = fit_encoder(text)
    assert_array_equal(read_values(encoder, text), [*range(1, 99), np.nan, np.nan])
    assert np.isnan(read_values(encoder, ["refused"])).all()
    with pytest.raises(ValueError, match=r"'it'.*'500 g'"):
        read_values(encoder, ["500 g", "2 kg", "3 kg"])


def test_one_grouped_number_among_thousands_decides_the_format():
    numbers = [*np.arange(1, 5000) / 10, 1234.5]
    text = [f"{number:,}" for number in numbers]
    assert_array_equal(read_values(fit_encoder(text), text), numbers)


def test_row_of_weight_zero_may_have_another_format():
    X = pd.DataFrame({"it": [f"{number} kg" for number in range(1, 30)] + ["3 lb"]})
    values, _ = TableEncoder().learn(X, np.arange(30) < 29)
    assert_array_equal(values[:, 0], [*range(1, 30), np.nan])


def test_numeric_levels_match_by_value_or_refuse_another_format():
    encoder = fit_encoder(["$950", "$1,200", "$2,500"] * 4)
    expected = read_values(encoder, ["$1,200", "$950", "other", "other"])
    assert_array_equal(read_values(encoder, ["$1200.00", "950", "$7", "free"]), expected)
    assert_array_equal(read_values(encoder, [1200, 950]), expected[:2])
    for value in "$1.200", "€950":
        with pytest.raises(ValueError, match="'it'"):
            read_values(encoder, [value])


@pytest.mark.parametrize("pattern", ["%Y-%m", "%Y/%m", "%m/%Y", "%b %Y", "%B %Y", "%b-%Y"])
def test_months_are_read_as_dates(pattern):
    months = pd.date_range("2020", periods=30, freq="MS", unit="s")
    text = months.strftime(pattern)
    assert_array_equal(read_values(fit_encoder(text), text), months.asi8)


@pytest.mark.parametrize("period_count", [4, 40])
@pytest.mark.parametrize(
    "pattern",
    [
        *["%b-%y", "%b %y", "%b%y", "%y-%b", "%B '%y", "%m/%y", "%YM%m", "%Y %b", "%d-%b"],
        *["Q%q %Y", "%YQ%q", "%Y-Q%q", "Q%q-%y", "%qQ%y", "FY%y Q%q", "Quarter %q, %Y", "FY%Y"],
        *["%Y-W%W", "%YW%W", "W%W %Y", "Week %W %Y", "%Y-W%W-1", "%Y-%m-01/%Y-%m-07", "H1 %Y"],
    ],
)
def test_other_periods_are_refused_unless_they_are_a_category(pattern, period_count):
    text = pd.period_range("2015", periods=period_count, freq="Q").strftime(pattern).repeat(3)
    with pytest.raises(ValueError, match=r"'it'.*periods"):
        fit_encoder(text)
    assert fit_encoder(pd.Categorical(text)).levels


@pytest.mark.parametrize(
    "levels",
    [["Q1", "Q2"], ["Jan", "May"], ["09:00", "12:30"], ["18-25", "26-35"], ["Marina 1", "Deck 2"]],
)
def test_labels_that_resemble_periods_stay_levels(levels):
    assert fit_encoder(levels * 3).levels[0].words == sorted(levels)


@pytest.mark.parametrize(
    ("record", "text", "expected"),
    [
        (
            {"__kind__": "NumberFormat", "unit": "#kg", "locale": "en"},
            ["1.234 kg", "1,234 kg", "500 g", "<5", "?"],
            [1.234, 1234, np.nan, np.nan, np.nan],
        ),
        (
            {"__kind__": "Dates", "pattern": "%d/%m/%Y", "zone": None},
            ["02/01/1970", "1970-01-03", "01/31/1970", "ongoing"],
            [86_400, 172_800, np.nan, np.nan],
        ),
    ],
)
def test_format_3_records_read_their_training_columns(record, text, expected):
    assert_array_equal(CODEC.load(record).read("it", np.array(text, dtype=object)), expected)
