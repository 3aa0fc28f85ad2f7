import numpy as np
import pandas as pd
import pytest
import torch

from benchmarks import GROUPS, NAMES, PARTS, RESULTS, ROOT, find, report
from benchmarks.__main__ import main
from benchmarks._data import SMOOTH, draw
from benchmarks._leads import Leads, LeadsByData
from benchmarks._measure import Settings, assess
from benchmarks._real import HELD_OUT, load, read_tables, split
from benchmarks._records import read, stored
from benchmarks._runner import select
from benchmarks._tables import Table
from benchmarks.dirty import curves, real_tables
from benchmarks.rivals import Trimmed, catboost_mae, ridge
from benchmarks.rivals._adapter import Tidy


def run(folder, *arguments):
    main([*arguments, "--quick", "--results", str(folder)])


def write_report(folder):
    report.main(["--results", str(folder), "--docs", str(folder)])


@pytest.fixture
def cheap_rivals(monkeypatch):
    monkeypatch.setattr("benchmarks.rivals.CLEAN", {"ridge": ridge})
    monkeypatch.setattr("benchmarks.rivals.DIRTY", {"ridge": ridge})
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)


def test_rerunning_ours_keeps_the_rivals(tmp_path, cheap_rivals):
    run(tmp_path, "real_tables", "--only", "rivals", "--seeds", "2")
    write_report(tmp_path)
    page = tmp_path / "tables" / "real_tables.md"
    assert "no records" in page.read_text(encoding="utf-8")

    rivals = (tmp_path / "rivals" / "real_tables.csv").read_text()
    for _ in range(2):
        run(tmp_path, "real_tables", "--only", "ours")
    assert (tmp_path / "rivals" / "real_tables.csv").read_text() == rivals
    records = read(tmp_path, "real_tables")
    assert records.groupby("model").size().to_dict() == {"LTypeRegressor": 2, "ridge": 2}
    assert "seconds" not in records
    write_report(tmp_path)
    assert "| mixed | ridge |" in page.read_text(encoding="utf-8")


def test_parts_that_saw_different_data_are_refused(tmp_path, monkeypatch):
    for part, checksum in ("ours", "#1"), ("rivals", "#2"):
        record = {"data": "a", "corruption": "clean", "seed": 0, "checksum": checksum}
        monkeypatch.setattr(curves, PARTS[part], lambda settings, record=record: [record])
        run(tmp_path, "curves", "--only", part)
    with pytest.raises(ValueError, match="different data"):
        read(tmp_path, "curves")


def test_stopped_run_keeps_its_rows(tmp_path, monkeypatch):
    def stopped(settings):
        yield {"seed": 0}
        yield {"seed": 1, "extra": 0.5}
        raise KeyboardInterrupt

    monkeypatch.setattr(find("bounds"), "run", stopped)
    with pytest.raises(KeyboardInterrupt):
        run(tmp_path, "bounds")
    assert (tmp_path / "ours" / "bounds.csv").read_text() == "seed,extra\n0,\n1,0.5\n"
    write_report(tmp_path)


def test_gpu_timing_needs_a_gpu(tmp_path, monkeypatch, capsys):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    run(tmp_path, "cuda")
    assert "needs a GPU" in capsys.readouterr().out
    assert not stored(tmp_path, "cuda")


def test_ratios_are_taken_seed_by_seed():
    rows = [("a", 0, "ours", 1), ("a", 0, "rival", 2), ("a", 1, "ours", 10), ("a", 1, "rival", 40)]
    records = pd.DataFrame(rows, columns=["data", "seed", "model", "error"])
    text = Table("Caption", ["data"], ["error"], "model", over="ours").markdown(records)
    assert text == "Caption\n\n| data | rival |\n| --- | ---: |\n| a | 3 ± 1.4 |"


def test_leads_count_wins_and_name_the_worst_case():
    # By data set, the errors of two rivals for two seeds. Ours are all 1.
    errors = {"a": ([1, 4], [3, 3]), "b": ([1.01, 1.01], [2, 2]), "c": ([4, 4], [0.5, 0.5])}
    rows = [
        (data, "clean", seed, model, values[seed])
        for data, (first, second) in errors.items()
        for model, values in {"ours": [1, 1], "first": first, "second": second}.items()
        for seed in range(2)
    ]
    records = pd.DataFrame(rows, columns=["data", "corruption", "seed", "model", "error"])
    best, first, _ = Leads("", "error", "ours").markdown(records).splitlines()[-3:]
    assert best.endswith("| 1.00 ± 0.33 | 1 | 1 | 1 | 0.50 (c) |")
    assert first.endswith("| 2 | 1 | 0 | 1.01 (b) |")
    by_data = LeadsByData("", "error", "ours").markdown(records)
    assert "\n| a | first | 1 | 2.00 ± 2.12 |" in by_data


def test_names_select_benchmarks():
    assert select([]) == list(NAMES)
    assert select(["band", "uncertainty"]) == ["band", "intervals", "bounds"]
    with pytest.raises(ValueError, match="no benchmark 'ban'"):
        select(["ban"])


@pytest.mark.parametrize("name", NAMES)
def test_every_benchmark_has_tables_in_the_manual(name):
    assert find(name).TABLES
    assert f"tables/{name}.md" in (ROOT / "docs" / "benchmarks.md").read_text(encoding="utf-8")


@pytest.mark.parametrize("name", GROUPS["speed"])
def test_times_come_from_one_run(name):
    assert [part for part, function in PARTS.items() if hasattr(find(name), function)] == ["ours"]


def test_the_rivals_records_are_for_todays_tasks():
    tasks = real_tables._tasks(Settings())
    expected = {(*task.labels.values(), task.checksum) for task in tasks}
    assert len(HELD_OUT) >= 20
    for path in stored(RESULTS, "real_tables").values():
        records = pd.read_csv(path)[["data", "corruption", "seed", "checksum"]]
        assert set(records.itertuples(index=False, name=None)) == expected


def test_mixed_errors_spoil_a_fifth_in_several_ways():
    task = draw(SMOOTH, 500, 0)
    y = task.corrupted("mixed").y
    assert np.sum(y != task.y) == 100
    for wrong in (-999, -task.y, 1000 * task.y, task.y + 2 * task.y.std()):
        assert 5 < np.sum(y == wrong) < 30


def test_rivals_get_dates_as_numbers_and_gaps_as_a_level():
    frame = pd.DataFrame({"day": ["1970-01-03", None], "shop": ["a", None], "size": [1, None]})
    tidy = Tidy().fit(frame).transform(frame.assign(shop=["new", "a"]))
    np.testing.assert_array_equal(tidy[["day", "size"]], [[2, 1], [np.nan, np.nan]])
    assert list(tidy["shop"]) == ["", "a"]


def test_trimming_withstands_wrong_targets():
    name = "geepack/dietox"
    task = split(name, load(name, HELD_OUT[name]), 400, 0)
    clean = assess(ridge(0), task)["rmse"]
    assert assess(Trimmed(ridge), task.corrupted("gross"))["rmse"] < 1.3 * clean


def test_catboost_with_absolute_loss_withstands_wrong_targets():
    pytest.importorskip("catboost")
    task = draw(SMOOTH, 400, 0).corrupted("unit")
    assert assess(catboost_mae(0), task)["rmse"] < 0.3 * task.y_test.std()


def test_own_tables_are_read_and_used(tmp_path, cheap_rivals):
    table = pd.DataFrame(np.random.default_rng(0).random((40, 3)), columns=["a", "b", "y"])
    table.insert(0, "shop", ["north", "south"] * 20)
    table.loc[0, "y"] = table.loc[1, "a"] = np.nan
    table.to_csv(tmp_path / "mine.csv", index=False)
    assert read_tables(tmp_path)["mine"].shape == (39, 4)
    run(tmp_path / "out", "real_tables", "--data", str(tmp_path))
    records = read(tmp_path / "out", "real_tables")
    assert set(records["data"]) == {"mine"}
    assert set(records["model"]) == {"LTypeRegressor", "ridge"}


@pytest.mark.parametrize(
    ("content", "message"),
    [(None, "no CSV"), ("", "cannot be read"), ("x,y\n1,2", "20 distinct"), ("x,y\n1,b", "'y'")],
)
def test_bad_folder_names_its_cause(tmp_path, content, message):
    if content is not None:
        (tmp_path / "bad.csv").write_text(content)
    with pytest.raises(ValueError, match=message):
        read_tables(tmp_path)
