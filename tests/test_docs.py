"""The code in the README and the manual runs, and the worked examples show what they claim."""

import sys

import matplotlib
import numpy as np
import pytest

from docs.run import EXAMPLES, PAGES, README, run, show, steps

matplotlib.use("agg")


def run_example(name, folder):
    """Return the example's names, after checking that it draws each picture that it shows."""
    page = EXAMPLES[name]
    names = run(page, folder)[0]
    images = [step["image"] for step in steps(page) if step["image"]]
    assert images
    assert all((root / image).is_file() for root in (folder, page.parent) for image in images)
    return names


@pytest.mark.parametrize("page", [p for p in [README, *PAGES] if steps(p)], ids=lambda p: p.name)
def test_the_code_of_a_page_runs(page):
    # The Dask page starts worker processes under a main guard. test_integration runs its like.
    names = run(page)[0]
    assert any(getattr(value, "__module__", "").startswith("skrobust") for value in names.values())


def test_the_readme_opens_with_the_first_example():
    assert steps(README)[0][0] == steps(EXAMPLES["cleaning"])[0][0]


def test_a_run_refreshes_the_output_and_nothing_else(tmp_path, capsys):
    text = (
        "Start.\n\n```python\na = 2\n```\n\nThen:\n\n```python\nprint(a)\n```\n\n```text\n{}```\n"
    )
    page = tmp_path / "page.md"
    page.write_text(text.format("stale\n"))
    assert run(page)[1] == text.format("2\n")
    show(page)
    assert capsys.readouterr().out == "2\n"


def test_run_skips_only_the_steps_that_need_onnxruntime(tmp_path, capsys, monkeypatch):
    monkeypatch.setitem(sys.modules, "onnxruntime", None)
    page = tmp_path / "page.md"
    page.write_text("```python\nimport onnxruntime\n```\n\n```python\nprint(2)\n```\n")
    show(page)
    assert capsys.readouterr().out.endswith("needs onnxruntime, which is not installed.\n2\n")
    page.write_text("```python\nimport missing_package\n```\n")
    with pytest.raises(ModuleNotFoundError, match="missing_package"):
        show(page)


def test_cleaning_finds_the_real_errors(tmp_path):
    names = run_example("cleaning", tmp_path)
    cells, slopes = names["cells"], names["slopes"]
    assert cells.index[cells["proba"] < 0.5].tolist() == [11]
    assert cells["reason"].iloc[0].startswith("swapped with")
    assert (names["again"]["proba"] > 0.5).all()

    assert slopes["least squares, as typed"] < 0.3
    assert abs(slopes["LTypeRegressor, as typed"] - slopes["least squares, mended"]) < 0.1

    display, gaps = names["display"], names["gaps"]
    assert set(display.row_labels[:2]) == {48410, 49189}
    assert display.column_labels[display.blamed[display.row_labels.index(48410)]] == "z"
    assert (gaps[display.row_labels[:4]] > gaps.quantile(0.99)).all()


def test_the_cost_model_keeps_the_mean_and_covers(tmp_path):
    names = run_example("costs", tmp_path)
    means, deviances = names["predicted"].mean() / names["y_train"].mean(), names["deviances"]
    assert names["model"].outliers_.mean() < 0.005
    assert 0.85 < means["LTypeRegressor"] < 1.15
    assert means["a line on log(1 + cost)"] < 0.3
    assert 0.88 < deviances["LTypeRegressor"] / deviances["Poisson regression"] < 1.08

    results, quarters = names["results"], names["by_quarter"]
    assert (results["low"] >= 0).all()
    assert results["% below"].mean() < 2
    assert 3 < results["% above"].mean() < 7
    assert quarters["% above"].between(1.5, 9).all()
    assert quarters["actual"].iloc[-1] > 3 * quarters["actual"].iloc[0]


def test_the_surrogate_gains_from_suggested_runs_and_exports(tmp_path):
    names = run_example("surrogate", tmp_path)
    truth, largest, rmse = names["truth"], names["largest"], names["rmse"]
    # Den Hartog's bound on the lowest peak, √(1 + 2 / mass ratio), checks the simulator itself.
    assert 1 < truth.min() / np.sqrt(41) < 1.03

    suggested = "20 even and 30 suggested runs"
    assert rmse[suggested] < 0.85 * rmse["50 even runs"]
    assert largest[suggested] < largest["20 even runs"] / 5
    assert largest[suggested] < 0.03 * np.ptp(truth)
    assert names["simulate"](names["best"])[0] < 1.06 * truth.min()
    pytest.importorskip("onnxruntime")
    np.testing.assert_allclose(names["exported"], names["model"].predict(names["grid"]), rtol=1e-6)
