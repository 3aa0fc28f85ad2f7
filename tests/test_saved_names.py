"""The names in saved files are a fixed list, which no rename in the code can reach."""

import pickletools
import re
import sys
from dataclasses import dataclass

import pytest
import skops.io

from skrobust import smoothers
from skrobust._serialization import register_names
from skrobust._serialization._codec import Codec, Schema, list_fields
from skrobust._serialization._schemas import CODEC
from skrobust._serialization._schemas._frozen import NESTED_CODEC
from skrobust._utils._persistence import SavedEstimator
from tests.data import base_data
from tests.saved.cases import CASES, SAVED_DIRECTORY
from tests.saved.files import load_model
from tests.test_tables import messy_frame

# Append to this file when a schema or an estimator gains a key. Never edit or remove a line.
COMMITTED_KEYS = set((SAVED_DIRECTORY / "record_keys.txt").read_text().split())


def list_record_keys(value):
    """Return "<class or kind>.<key>" for each key in `value`, without the parameters."""
    if isinstance(value, SavedEstimator):
        state = value.__getstate__()
        state |= state.pop("_fitted")
        fitted = {key: state[key] for key in state.keys() - value.get_params(deep=False).keys()}
        network = fitted.get("_net", {}).get("network", {})
        keys = {f"{type(value).__name__}.{key}" for key in fitted}
        return keys | list_network_keys(network) | list_record_keys(fitted)
    if isinstance(value, list | tuple):
        return {key for item in value for key in list_record_keys(item)}
    if not isinstance(value, dict):
        assert not type(value).__module__.startswith("skrobust"), f"{value!r} has no schema."
        return set()
    kind = value.get("__kind__")
    keys = {f"{kind}.{key}" for key in value.keys() - {"__kind__"} if kind}
    return keys | list_record_keys(list(value.values()))


def list_network_keys(network):
    branches = network.get("branches", [])
    ensembles = [ensemble for branch in branches for ensemble in branch["stacks"]]
    return {
        *(f"network.{key}" for key in network),
        *(f"branch.{key}" for branch in branches for key in branch),
        *(f"ensemble.{key}" for ensemble in ensembles for key in ensemble),
        *(f"arrays.{key.split('.')[0]}" for ensemble in ensembles for key in ensemble["arrays"]),
    }


def test_schemas_have_only_committed_keys():
    schemas = [*CODEC.schemas_by_class.values(), *NESTED_CODEC.schemas_by_class.values()]
    keys = {f"{schema.kind}.{key}" for schema in schemas for key in schema.fields}
    assert sorted(keys - COMMITTED_KEYS) == []


def test_fresh_estimator_records_have_only_committed_keys(make):
    model = make(max_epochs=1).fit(*messy_frame()[:2])
    assert sorted(list_record_keys(model) - COMMITTED_KEYS) == []


@pytest.mark.parametrize("name", [name for name in smoothers.__all__ if name.endswith("Smoother")])
def test_fresh_smoother_records_have_only_committed_keys(name):
    smoother = getattr(smoothers, name)(random_state=0).fit(*base_data(60))
    assert sorted(list_record_keys(smoother) - COMMITTED_KEYS) == []


def test_a_fitted_attribute_without_a_schema_entry_is_detected():
    smoother = smoothers.LinearSmoother().fit(*base_data(60))
    smoother._cache = smoother.slopes_ = 1.0
    unknown_keys = list_record_keys(smoother) - COMMITTED_KEYS
    assert unknown_keys == {"LinearSmoother._cache", "LinearSmoother.slopes_"}
    smoother.scaler_ = CODEC
    with pytest.raises(AssertionError, match="has no schema"):
        list_record_keys(smoother)


def test_a_record_survives_the_rename_of_its_class_and_attribute():
    @dataclass
    class Before:
        knee: float

    @dataclass
    class After:
        linear_width: float

    record = Codec([Schema("Link", Before, list_fields("knee"))]).dump(Before(2.0))
    codec = Codec([Schema("Link", After, list_fields(knee="linear_width"))])
    assert codec.load(record) == After(2.0)
    assert codec.dump(After(2.0)) == record == {"__kind__": "Link", "knee": 2.0}


def list_pickle_globals(data):
    """Return the (module, name) of each global in a pickle of protocol 4 or later."""
    names, memo, arguments = set(), [], []
    for opcode, argument, _ in pickletools.genops(data):
        if opcode.name == "MEMOIZE":
            memo.append(arguments[-1])
        elif opcode.name == "STACK_GLOBAL":
            names.add(tuple(arguments[-2:]))
            arguments.append(None)
        elif opcode.name != "FRAME":
            arguments.append(memo[argument] if opcode.name.endswith("BINGET") else argument)
    return names


def test_fixtures_name_no_private_module_that_has_to_exist(monkeypatch):
    names = set()
    for path in SAVED_DIRECTORY.rglob("*.pickle"):
        names |= list_pickle_globals(path.read_bytes())
    for path in SAVED_DIRECTORY.rglob("*.skops"):
        names |= {tuple(name.rsplit(".", 1)) for name in skops.io.get_untrusted_types(file=path)}
    names = {(module, name) for module, name in names if re.match(r"skrobust.*\._", module)}
    assert ("skrobust.ltype._estimator", "LTypeRegressor") in names

    for module, _ in names:
        monkeypatch.delitem(sys.modules, module, raising=False)
    register_names()
    for module, name in names:
        assert not hasattr(sys.modules[module], "__file__")
        assert callable(getattr(sys.modules[module], name))
    for name in "search.joblib", "adversarial-levels.skops", "adversarial-ltype.pickle":
        path = SAVED_DIRECTORY / "format-1" / name
        model, (X, _) = load_model(path), CASES[path.stem][1]()
        assert len(model.predict(X)) == len(X)
