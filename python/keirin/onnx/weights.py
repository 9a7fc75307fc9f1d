"""Takes tensors out of a protobuf, so that it can be freed, and maps external data."""

from __future__ import annotations

import math
import mmap
from pathlib import Path

import numpy as np
from onnx import SparseTensorProto, TensorProto, external_data_helper, numpy_helper

import keirin as kr

from .values import Array, dtype_named


class WeightReader:
    def __init__(self, model_path: Path | None) -> None:
        self._model_path = model_path
        self._maps: dict[str, mmap.mmap] = {}

    def read(self, tensor: TensorProto | SparseTensorProto) -> Array:
        if isinstance(tensor, SparseTensorProto):
            return self._densified(tensor)
        try:
            dtype_named(tensor.data_type)
            if min(tensor.dims, default=0) < 0:
                raise ValueError(f"its dimensions {list(tensor.dims)} may not be negative")
            if external_data_helper.uses_external_data(tensor):
                return self._external(tensor)
            return numpy_helper.to_array(tensor)
        except (ValueError, OSError) as error:
            raise kr.Error(f'tensor "{tensor.name}": {error}') from error

    def _densified(self, tensor: SparseTensorProto) -> Array:
        values, indices = self.read(tensor.values), self.read(tensor.indices)
        dense = np.zeros(tuple(tensor.dims), values.dtype)
        if indices.ndim == 1:
            dense.flat[indices] = values
        else:
            dense[tuple(indices.T)] = values
        return dense

    def _external(self, tensor: TensorProto) -> Array:
        info = external_data_helper.ExternalDataInfo(tensor)
        dtype = dtype_named(tensor.data_type)
        count = math.prod(tensor.dims)
        size, offset = count * dtype.itemsize, info.offset or 0
        if size == 0:
            return np.empty(tuple(tensor.dims), dtype)
        data = self._map(info.location)
        available = max(min(len(data) - offset, info.length or size), 0)
        if available < size:
            raise ValueError(f'needs {size} bytes, but "{info.location}" has {available} for it')
        array = np.frombuffer(data, dtype, count, offset).reshape(tensor.dims)
        return array if array.flags.aligned else array.copy()

    def _map(self, location: str) -> mmap.mmap:
        if location not in self._maps:
            with self._resolve(location).open("rb") as file:
                self._maps[location] = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)
        return self._maps[location]

    def _resolve(self, location: str) -> Path:
        model = self._model_path
        if model is None:
            raise ValueError("its data is external, so load the model by its path")
        path = (model.parent / location).resolve()
        # In a download cache, the model and its data are both links into one other folder.
        folders = {model.parent.resolve(), model.resolve().parent}
        if Path(location).is_absolute() or folders.isdisjoint(path.parents):
            raise ValueError(f'its data "{location}" is not within the model\'s folder')
        if not path.is_file():
            raise ValueError(f'its data "{path}" is missing, or not a file')
        return path
