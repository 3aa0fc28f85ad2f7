"""A skorch net whose pickle loads under `weights_only=True`."""

import io
import pickle
from typing import Any

import torch
from skorch import NeuralNet


class PicklableNet(NeuralNet):
    """Pickles tensors in torch's zip format.

    skorch reads them with `torch.load(weights_only=True)`, which refuses the legacy format that
    pickle writes by default.
    """

    def __getstate__(self) -> dict[str, Any]:
        state = super().__getstate__()
        device_attributes = {name: value for name, value in vars(self).items() if name not in state}
        _ZipStoragePickler(buffer := io.BytesIO()).dump(device_attributes)
        return state | {"__cuda_dependent_attributes__": buffer.getvalue()}


class _ZipStoragePickler(pickle.Pickler):
    def reducer_override(self, value: Any) -> Any:
        if not torch.is_storage(value):
            return NotImplemented
        torch.save(value, buffer := io.BytesIO())
        # skorch's unpickler replaces this function by its own call of torch.load.
        return torch.storage._load_from_bytes, (buffer.getvalue(),)
