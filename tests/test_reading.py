"""How a table is read: dates, written numbers, levels and sizes. Most tests need no fit."""

import datetime
import pickle
import tracemalloc

import dateutil.tz
import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.linear_model import LinearRegression

from skrobust import LTypeRegressor
from skrobust._preprocessing._table import read_table
from skrobust.metrics import adversarial_risk, ell_risk, estimate_sigma
from tests.data import rmse

pytestmark = pytest.mark.filterwarnings("error")

RNG = np.random.default_rng(0)
AMOUNTS = RNG.uniform(-500, 250_000, 120).round(2) / RNG.choice([1, 1000], 120)
AMOUNTS = AMOUNTS.round(2)
DATES = pd.Timestamp("2019-01-01") + pd.to_timedelta(RNG.integers(1200, size=120), "D")


def read(X, y=None, weights=None):
    X = X if hasattr(X, "columns") else pd.DataFrame({"it": X})
    y = np.arange(len(X)) if y is None else y
    return read_table(X, y, weights, None, np.random.default_rng(0))


def encode(table, column):
    X = column if hasattr(column, "columns") else pd.DataFrame({"it": column})
    return table.encoder.transform(table.encoder.read(X))


def continental(text):
    return text.translate(str.maketrans(",.", ".,"))


@pytest.mark.parametrize(
    "write",
    [
        "{}".format,
        "{:,.2f}".format,
        "${:,.2f}".format,
        "USD {:.2f}".format,
        "EUR{:.2f}".format,
        "{:.2f}%".format,
        " {} kg ".format,
        "{:.2f} m2".format,
        lambda x: f"(£{-x:,.2f})" if x < 0 else f"£{x:,.2f}",
        lambda x: f"-${-x}" if x < 0 else f"${x}",
        lambda x: f"{-x}-" if x < 0 else f"${x}",
        lambda x: continental(f"{x}"),
        lambda x: continental(f"{x:,.2f} €"),
        lambda x: continental(f"{x:,.2f}").replace(".", "\u202f"),
        lambda x: f"{x:,.2f}".replace(",", "'"),
    ],
)
def test_written_numbers_are_read_as_the_plain_column(write):
    amounts = np.r_[-12.5, AMOUNTS]
    table = read([write(x) for x in amounts] + ["n/a", None])
    assert_array_equal(table.given.X[:, 0], [*amounts, np.nan, np.nan])
    assert table.rows.X.shape[1] == 1
    assert_array_equal(encode(table, [write(7654.25)]), encode(table, [7654.25]))


@pytest.mark.parametrize("mark", ",.")
def test_a_mark_beside_whole_numbers_parts_the_thousands(mark):
    counts = np.arange(700, 1900, 13)
    assert_array_equal(read([f"{x:,}".replace(",", mark) for x in counts]).given.X[:, 0], counts)


@pytest.mark.parametrize(
    "column",
    [
        [f"{i} kg" if i % 3 else f"{i} g" for i in range(60)],
        [f"${i / 10}M" if i % 2 else f"${i}K" for i in range(60)],
        [f"{i},5" if i % 2 else f"{i}.5" for i in range(60)],
        pd.date_range("2015", periods=60, freq="MS").strftime("%d/%m/%Y"),
        DATES.strftime("%d/%m/%y"),
        [f"{i / 10}K" if i % 9 == 1 else f"{i}0" for i in range(60)],
        [f"{i // 7}h {i}m" for i in range(60)],
        [f"{hour}:{minute}" for hour in range(24) for minute in (15, 45)],
    ],
)
def test_text_with_no_single_reading_is_refused_unless_it_is_a_category(column):
    with pytest.raises(ValueError, match=r"'it'.*pandas\.to_.*category"):
        read(column)
    assert read(pd.Categorical([*column, *column])).rows.X.shape[1] == len(set(column))


@pytest.mark.parametrize("frame", [pd.DataFrame, pl.DataFrame])
def test_a_single_row_is_read_as_it_is_in_a_batch(frame):
    def table(words, sizes):
        flags, singles = [True, False] * 3, np.float32([0.1, 0.2, np.nan] * 2)
        return frame({"n": range(6), "word": words, "size": sizes, "flag": flags, "x": singles})

    encoder = read(table(["a", "b"] * 3, [0.5] * 6)).encoder
    X = table(["b", "a", " B", "new", None, "a"], [0.1, None, 3.0, 4.0, 5.0, -1e300])
    assert_array_equal(np.vstack([encoder.read(X[i : i + 1]) for i in range(6)]), encoder.read(X))
    with pytest.raises(ValueError, match="'size' of X contains infinity"):
        encoder.read(table(["a"] * 6, [np.inf] * 6)[:1])


@pytest.mark.parametrize(
    "write",
    [
        "{:05}".format,
        "SKU-{}".format,
        "Ward {}".format,
        "{}-0042".format,
        "250.{}".format,
        "SW{} 1AA".format,
        "2020-00{}".format,
        "+1 2{} 555 1000".format,
        lambda i: f"{i} {['Main St', 'Oak Ave'][i % 2]}",
        "10.0.{}.1".format,
        lambda i: f"{i // 3}{'ABC'[i % 3]}",
        lambda i: f"{1000 + i} {chr(65 + i % 26)}B",
    ],
)
def test_codes_keep_their_levels(write):
    rng = np.random.default_rng(0)
    codes = np.repeat(np.arange(11, 51), 6)
    y = rng.normal(size=51)[codes] + rng.normal(0, 0.1, 240)
    rows = read([write(code) for code in codes], y).rows
    assert LinearRegression().fit(rows.X, rows.y).score(rows.X, rows.y) > 0.95


@pytest.mark.parametrize(
    "column",
    [
        *map(DATES.strftime, ["%Y-%m-%d", "%Y%m%d", "%d/%m/%Y", "%m/%d/%Y", "%d.%m.%Y %H:%M"]),
        *map(DATES.strftime, ["%b %d, %Y", "%d %B %Y"]),
        DATES.date,
        DATES.as_unit("s"),
        DATES.to_period("D"),
        pd.Categorical(DATES),
        pl.DataFrame({"it": list(DATES.date)}),
    ],
)
def test_dates_in_any_form_are_read_alike(column):
    table, plain = read(column), read(DATES)
    assert_array_equal(table.rows.X, plain.rows.X)
    assert_array_equal(encode(table, DATES), encode(plain, DATES))
    assert_array_equal(encode(table, ["2031-02-03"]), encode(plain, [datetime.date(2031, 2, 3)]))


TOKYO_DATES = DATES.tz_localize("Asia/Tokyo")


@pytest.mark.parametrize(
    ("zone", "expected_key"),
    [
        ("Europe/Paris", "Europe/Paris"),
        (dateutil.tz.gettz("Europe/Paris"), "Europe/Paris"),
        (dateutil.tz.tzutc(), "UTC"),
        (dateutil.tz.tzoffset("plant", 19_800), "UTC+05:30"),
        (datetime.timezone(datetime.timedelta(hours=-5), "CET"), "UTC-05:00"),
    ],
)
def test_time_zone_is_stored_as_a_key_and_applied_to_other_zones(zone, expected_key):
    local = DATES.tz_localize(zone)
    table, elsewhere = read(local), local.tz_convert("America/Lima")
    assert table.encoder.parsers[0].zone == expected_key
    for column in local, local.astype(object), elsewhere, elsewhere.astype(str):
        assert_array_equal(encode(table, column), encode(read(DATES), DATES))


@pytest.mark.parametrize(
    "column",
    [
        DATES.strftime("%Y-%m-%dT%H:%M:%SZ"),
        pl.DataFrame({"it": DATES.to_numpy()}).select(pl.all().dt.replace_time_zone("Asia/Tokyo")),
    ],
)
def test_dates_with_a_time_zone_are_read_as_local_time(column):
    assert_array_equal(read(column).rows.X, read(DATES).rows.X)


@pytest.mark.parametrize("as_text", [False, True])
@pytest.mark.parametrize(("trained", "given"), [(DATES, TOKYO_DATES), (TOKYO_DATES, DATES)])
def test_added_or_removed_time_zone_is_refused(trained, given, as_text):
    with pytest.raises(ValueError, match=r"'it'.*zone"):
        encode(read(trained), given.astype(str) if as_text else given)


@pytest.mark.parametrize(
    ("step", "n_rows", "days"),
    [("h", 20, []), ("h", 100, [1]), ("D", 100, [7]), ("W", 100, [365]), ("MS", 40, [365])],
)
def test_only_the_cycles_that_the_dates_show_are_added(step, n_rows, days):
    cycles = read(pd.date_range("2020", periods=n_rows, freq=step)).encoder.cycles
    assert [period // 86_400 for _, period in cycles] == days


def test_a_trend_a_season_and_weekends_are_learned(make):
    dates = pd.date_range("2020", periods=1000).to_series().sample(frac=1, random_state=0)
    days = (dates - dates.min()).dt.days.to_numpy()
    f = days / 500 + np.sin(days * 2 * np.pi / 365.25) + (dates.dt.day_of_week > 4).to_numpy()
    X, y = pd.DataFrame({"day": dates}), f + np.random.default_rng(0).normal(0, 0.1, 1000)
    model = pickle.loads(pickle.dumps(make().fit(X[:300], y[:300])))
    assert rmse(model.predict(X[300:]), f[300:]) < 0.1
    assert model.attack(X[:3])[0].equals(X[:3])


def test_durations_are_seconds_and_missing_times_are_missing():
    lengths = pd.to_timedelta([1.5, None, 3], "h")
    for column in lengths, lengths.astype(object), pl.DataFrame({"it": lengths.to_numpy()}):
        assert_array_equal(read(column).given.X[:, 0], [5400, np.nan, 10800])
    assert np.isnan(encode(read(DATES), [pd.NaT, None])).all()


@pytest.mark.parametrize(
    ("trained", "given"),
    [(DATES, [1.5]), (DATES, ["3/4/2020"]), (DATES - DATES[0], [1.5]), (AMOUNTS, DATES)],
)
def test_a_column_of_another_kind_than_in_training_is_named(trained, given):
    with pytest.raises(ValueError, match=r"'it'.*convert it"):
        encode(read(trained), given)


@pytest.mark.parametrize("values", [DATES, DATES - DATES[0], DATES.tz_localize("UTC")])
def test_a_missing_time_in_the_target_is_refused(values):
    y = pd.Series(values).shift()
    for call in lambda: read(AMOUNTS, y), lambda: ell_risk(y, AMOUNTS, sigma=1):
        with pytest.raises(ValueError, match=r"^(Input )?y"):
            call()


@pytest.mark.parametrize(
    ("trained", "given"),
    [
        (["New York", "Köln", "?"], [" new  YORK", "KO\u0308LN ", "?"]),
        (["1.0", "2.0", "?"], [1, 2]),
        (["01234", "02139", "?"], [1234.0, 2139.0]),
        (pd.Categorical([1, 2, 3]), ["1.0", " 2"]),
        (pd.Categorical([0.1, 0.7, 3]), np.float32([0.1, 0.7])),
        (pd.Categorical(np.float32([0.1, 0.7, 3])), np.float32([0.1, 0.7]).astype(float)),
        (["TRUE", "FALSE", "?"], [True, False]),
        ([1, 2, 3], ["1.0", "2"]),
    ],
)
def test_a_level_means_the_same_however_it_is_spelled(trained, given):
    table = read(pd.Series(trained).repeat(4))
    assert_array_equal(encode(table, given), encode(table, trained)[: len(given)])


def test_spellings_that_both_recur_stay_apart_and_a_stray_one_joins():
    table = read(["a"] * 3 + ["A"] * 2 + ["b", "b", "B", "c", "C "])
    codes = encode(table, ["a", "A", " A", "b", "B", "c"]).argmax(axis=1)
    assert_array_equal(pd.factorize(codes)[0], [0, 1, 0, 2, 2, 3])


def test_long_numbers_stay_different_levels():
    assert read(["90071992547409921", "90071992547409922"] * 3).rows.X.shape[1] == 2


def test_a_batch_with_no_known_level_is_named():
    table = read(["male", "female"] * 5)
    encode(table, ["m", "female"])
    with pytest.warns(UserWarning, match="'it' holds none"):
        encode(table, ["m", "f"])


@pytest.mark.parametrize("n_levels", [3, 100])
def test_a_level_seen_once_is_not_saved(make, n_levels):
    names = [f"user{row % n_levels}@example.org" for row in range(99)] + ["secret@example.org"]
    model = make(max_epochs=1).fit(pd.DataFrame({"email": names}), np.arange(100))
    assert b"secret" not in pickle.dumps(model).replace(b"\0", b"")


def test_rows_of_no_weight_do_not_decide_how_a_column_is_read():
    good = pd.DataFrame({"price": [f"${x}" for x in AMOUNTS], "kind": list("ab") * 60})
    junk = pd.DataFrame({"price": [f"junk{i}" for i in range(200)], "kind": "c"})
    table = read(pd.concat([good, junk]), weights=np.arange(320) < 120)
    assert_array_equal(table.rows.X, read(good).rows.X)


def sites(n_sites, rows_each):
    rng = np.random.default_rng(0)
    site, x = np.repeat(np.arange(n_sites), rows_each), rng.normal(size=n_sites * rows_each)
    f = rng.normal(0, 3, n_sites)[site] + 2 * x
    return (
        pd.DataFrame({"x": x, "site": [f"s{i}" for i in site]}),
        f + rng.normal(0, 0.3, len(f)),
        f,
    )


@pytest.mark.slow
def test_forty_sites_are_as_accurate_as_least_squares(make):
    X, y, f = sites(40, 5)
    assert rmse(make().fit(X, y).predict(X), f) < 0.22


@pytest.mark.parametrize("wrong_share", [0, 0.05])
def test_the_effects_of_a_thousand_sites_leave_out_the_other_columns(wrong_share):
    X, y, f = sites(1000, 6)
    is_wrong = np.random.default_rng(1).random(len(y)) < wrong_share
    table = read(X, np.where(is_wrong, 100 * y, y))
    encoded = encode(table, X)
    assert encoded.shape[1] == 2
    assert rmse(LinearRegression().fit(encoded, f).predict(encoded), f) < (
        0.3 if wrong_share else 0.14
    )


def test_effects_do_not_show_a_row_its_own_target():
    X, y, f = sites(1000, 4)
    rows = read(X, y).rows
    assert rmse(LinearRegression().fit(rows.X, rows.y).predict(rows.X), rows.y) > rmse(y, f)


def test_long_cell_takes_only_its_own_memory():
    tracemalloc.start()
    read(["ok"] * 1998 + ["9" * 30_000] * 2)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 2e7


@pytest.fixture(scope="module")
def slope():
    X = pd.DataFrame({"a": 1000 + RNG.random(80), "b": RNG.random(80)}, index=np.arange(80)[::-1])
    return LTypeRegressor(random_state=0).fit(X, 5 * X["a"]), X, 5 * X["a"]


def test_scorers_read_a_table_as_the_estimators_do(slope):
    model, X, y = slope
    assert_allclose(adversarial_risk(model, X.astype(object), y), adversarial_risk(model, X, y))
    written = pd.DataFrame({"it": [f"${x:,.2f}" for x in AMOUNTS]})
    assert estimate_sigma(written, AMOUNTS) == estimate_sigma(AMOUNTS[:, None], AMOUNTS)


@pytest.mark.parametrize(
    "convert",
    [
        lambda X: X.astype("float16"),
        lambda X: X.astype("float32[pyarrow]"),
        lambda X: pl.from_pandas(X).cast(pl.Float16),
        lambda X: pl.from_pandas(X).cast(pl.Float32),
    ],
)
def test_attack_rounds_narrow_floats_into_the_ball(convert):
    X = pd.DataFrame({"a": np.random.default_rng(0).random(40)})
    model, given = LTypeRegressor(depth=0, random_state=0).fit(X, 5 * X["a"]), convert(X)
    for found in model.attack(given, 0.01):
        assert found["a"].dtype == given["a"].dtype
        moves = np.abs(np.asarray(found, dtype=float) - np.asarray(given, dtype=float))
        assert 0 < moves.max() <= 0.01 * np.ptp(X["a"]) * (1 + 1e-9)


@pytest.mark.parametrize("kind", ["float32", "Float32", object, str])
def test_an_attack_stays_inside_the_ball_in_any_type_of_column(slope, kind):
    model, X, _ = slope
    given = X.astype(kind)
    bounds = model.predict_bounds(given, 0.001)
    for found in model.attack(given, 0.001):
        moves = (found.astype(float) - given.astype(float)).abs().max()
        assert 0 < moves["a"] <= 0.001 * np.ptp(X["a"]) * (1 + 1e-9)
        assert np.all(
            (bounds[:, 0] <= model.predict(found)) & (model.predict(found) <= bounds[:, 1])
        )
