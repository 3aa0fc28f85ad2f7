"""The prediction as one torch module, whose input is a number for each cell of the user's table."""

import math
import os
from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from skrobust._neural_network._network import Network
from skrobust._preprocessing._encoding import TableEncoder
from skrobust._preprocessing._times import Dates, Durations
from skrobust._utils._typing import Array


class Exported(nn.Module):
    """Maps rows of shape (n, len(inputs)) to predictions of shape (n,), or (n, k) for k targets.

    `inputs` says, in plain lists and dicts, how each input is made from the user's columns.
    """

    def __init__(self, models: Sequence[tuple[TableEncoder, Network]], names: Sequence) -> None:
        super().__init__()
        self.inputs = _describe_inputs(models[0][0], names)
        self.targets = nn.ModuleList(
            nn.Sequential(_Encode(encoder, len(names)), network.unshared_copy())
            for encoder, network in models
        )
        for part in self.modules():  # The state dict must be enough to fill an empty copy.
            for name, buffer in list(part.named_buffers(recurse=False)):
                part.register_buffer(name, buffer, persistent=True)
        self.eval()

    def forward(self, X: Tensor) -> Tensor:
        # Unlike indexing, this refuses a wrong number of columns.
        rows = X.unflatten(1, (len(self.inputs),))
        columns = [target(rows) for target in self.targets]
        prediction = columns[0] if len(columns) == 1 else torch.stack(columns, dim=1)
        return prediction.to(X.dtype) if X.is_floating_point() else prediction


def write_onnx(module: Exported, path: str | os.PathLike, dtype: torch.dtype) -> None:
    """Write `module` to one ONNX file that takes any number of rows of `dtype`."""
    from onnx_ir.passes.common import ClearMetadataAndDocStringPass  # An optional dependency

    example = torch.zeros(2, len(module.inputs), dtype=dtype)
    program = torch.onnx.export(
        module, (example,), input_names=["X"], dynamic_shapes=[{0: "rows"}], verbose=False
    )
    assert program is not None
    # The metadata of each node holds a stack trace, with the paths of the source files.
    ClearMetadataAndDocStringPass()(program.model)
    program.save(path, external_data=False)


class _Encode(nn.Module):
    """`TableEncoder.transform`, in operations that ONNX Runtime has for double precision."""

    def __init__(self, encoder: TableEncoder, n_columns: int) -> None:
        super().__init__()
        places = np.argsort(_order(encoder, n_columns))
        values, codes = np.split(places, [len(places) - len(encoder.levels)])
        self.values = nn.Buffer(torch.tensor(values))
        self.lookups = nn.ModuleList(map(_Lookup, codes.tolist(), encoder.tables))
        # A cosine is a sine a quarter of a turn on. ONNX would round a plain float to single.
        cycles = [(place, period, phase) for place, period in encoder.cycles for phase in (0, 0.25)]
        dates, periods, phases = np.reshape(cycles, (-1, 3)).astype(np.float64).T
        self.dates = nn.Buffer(torch.tensor(values[dates.astype(int)]))
        self.periods = nn.Buffer(torch.tensor(periods.copy()))
        self.phases = nn.Buffer(torch.tensor(phases.copy()))
        self.full_turn = nn.Buffer(torch.tensor(2 * math.pi, dtype=torch.float64))

    def forward(self, X: Tensor) -> Tensor:
        X = X.to(self.full_turn.dtype)
        blocks = [X.index_select(1, self.values)] if len(self.values) else []
        if len(self.dates):
            turns = X.index_select(1, self.dates) / self.periods
            blocks.append(((turns - turns.floor() + self.phases) * self.full_turn).sin())
        return torch.cat(blocks + [lookup(X) for lookup in self.lookups], dim=1)


class _Lookup(nn.Module):
    """Replaces a code by its row of a table, whose last two rows are for missing and unknown."""

    def __init__(self, place: int, table: Array) -> None:
        super().__init__()
        self.place, self.table = place, nn.Buffer(torch.tensor(np.ascontiguousarray(table)))

    def forward(self, X: Tensor) -> Tensor:
        codes, unknown = X[:, self.place], len(self.table) - 1
        is_code = (codes >= 0) & (codes < unknown) & (codes == codes.floor())
        rows = codes.masked_fill(~is_code, unknown).masked_fill(codes.isnan(), unknown - 1)
        return self.table.index_select(0, rows.long())


def numeric_input(encoder: TableEncoder, values: Array, n_columns: int) -> Array:
    """Return the input of `Exported`, for the `values` that `encoder` has read."""
    first = values.shape[1] - len(encoder.levels)
    n_levels = np.array([len(levels.words) for levels in encoder.levels.values()])
    codes = values[:, first:]
    codes = np.select([codes == n_levels, codes > n_levels], [np.nan, -1], codes)
    return np.hstack([values[:, :first], codes])[:, _order(encoder, n_columns)]


def _sources(encoder: TableEncoder, n_columns: int) -> list[int]:
    """Return the user's column behind each column that `encoder` reads."""
    numbers = np.delete(np.arange(n_columns), encoder.converted).tolist()
    return [*numbers, *encoder.parsers, *encoder.levels]


def _order(encoder: TableEncoder, n_columns: int) -> Array:
    return np.argsort(_sources(encoder, n_columns), stable=True)


def _describe_inputs(encoder: TableEncoder, names: Sequence) -> list[dict[str, Any]]:
    kinds: list[dict[str, Any]] = [{"kind": "number"}] * (len(names) - len(encoder.converted))
    for parser in encoder.parsers.values():
        if isinstance(parser, Dates):
            kinds.append({"kind": "date", "zone": parser.zone})
        else:
            kinds.append({"kind": "duration" if isinstance(parser, Durations) else "number"})
    kinds += [{"kind": "level", "levels": list(each.words)} for each in encoder.levels.values()]
    sources = _sources(encoder, len(names))
    return [{"column": names[sources[i]], **kinds[i]} for i in _order(encoder, len(names))]
