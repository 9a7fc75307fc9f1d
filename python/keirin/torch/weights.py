"""Running a group, with its weights packed for as long as they have not changed.

Weights come as inputs, and a write to one may leave no trace but in its bytes. So each call hashes
all that were packed, which takes a fraction of the time that packing them would. If any differ, the
call reads them as inputs. Those that then stay the same for a while are packed anew.
"""

from __future__ import annotations

import threading
import weakref
from collections.abc import Collection, Hashable, Mapping, Sequence
from contextvars import ContextVar
from dataclasses import dataclass, field
from functools import cache, partial
from pathlib import Path
from typing import Any

import torch
from torch.fx import Node
from torch.utils.dlpack import from_dlpack, to_dlpack

import keirin as kr
from keirin._core import TorchStage, TorchThreads

from .group import Group

# So many calls on unpacked weights lose about the time that tracing and packing take.
PATIENCE = 8

# While this is a list, each run is timed step by step, and adds its profile.
profiles: ContextVar[list[kr.Profile] | None] = ContextVar("profiles", default=None)


@dataclass(frozen=True)
class Settings:
    """The back end's options."""

    frozen: bool = False
    effort: kr.Effort | str = "heuristic"


@cache
def _threads(count: int) -> TorchThreads:
    return TorchThreads(str(Path(torch.__file__).with_name("lib") / "libtorch_cpu.so"), count)


class _Stages:
    """A group with some of its inputs as constants, for each of PyTorch's global settings."""

    def __init__(self, group: Group, constants: Mapping[Node, kr.Constant], effort: Any) -> None:
        self._group = group
        self._constants = constants
        self._effort = effort
        self._taken = [index for index, node in enumerate(group.inputs) if node not in constants]
        self._stages: dict[tuple[int, bool], TorchStage] = {}

    def run(self, arguments: Sequence[Any]) -> list[torch.Tensor]:
        group = self._group
        tensors = [arguments[index] for index in self._taken]
        if group.size_inputs:
            tensors.append(torch.tensor(arguments[len(group.inputs) :], device="cpu"))
        if group.draws:
            tensors.append(torch.randint(2**62, (2,), device="cpu"))
        key = (torch.get_num_threads(), torch.are_deterministic_algorithms_enabled())
        stage = self._stages.get(key) or self._stages.setdefault(key, self._new_stage(*key))
        results = stage([*map(to_dlpack, tensors)], profiles.get())
        return [*map(from_dlpack, results[: len(group.outputs)])]

    def _new_stage(self, threads: int, deterministic: bool) -> TorchStage:
        group = self._group
        inputs = [group.inputs[index] for index in self._taken]
        return TorchStage(
            [group.open_axes[node] for node in inputs],
            [*group.layouts, *map(inputs.index, group.overwritten.values())],
            partial(group.trace, self._constants),
            _threads(threads),
            effort=self._effort,
            numerics=kr.Numerics(deterministic=deterministic),
        )


@dataclass
class _Instance:
    """What is known of one module's weights. Each list has an entry for each weight."""

    watchers: list[weakref.ref[torch.Tensor]]
    stages: _Stages | None = None
    packed: dict[int, Hashable] = field(default_factory=dict)  # The digests of those in `stages`.
    digests: Sequence[Hashable] = ()  # At the last call.
    ages: list[int] = field(default_factory=list)  # How many calls have seen those.


class Runner:
    """Runs a group. Every instance of a module shares it, and has packed weights of its own."""

    def __init__(self, group: Group, weights: Collection[Node], settings: Settings) -> None:
        self._group = group
        self._settings = settings
        self._unpacked = _Stages(group, {}, settings.effort)
        self._weights = [
            index
            for index, node in enumerate(group.inputs)
            if node in weights and group.gains_by_constant(node)
        ]
        self._instances: dict[tuple[int, ...], _Instance] = {}
        self._lock = threading.Lock()

    def run(self, *arguments: Any) -> list[torch.Tensor]:
        """Take the group's inputs and then its sizes, and return its outputs."""
        weights = [arguments[index] for index in self._weights]
        return (self._stages_for(weights) if weights else self._unpacked).run(arguments)

    def _stages_for(self, weights: list[torch.Tensor]) -> _Stages:
        # A buffer may be replaced at each call, which only counts as a change.
        parameters = [each for each in weights if isinstance(each, torch.nn.Parameter)]
        key = tuple(map(id, parameters))
        digests = self._digests_of(weights)
        with self._lock:
            if (instance := self._instances.get(key)) is None:
                forget = partial(self._instances.pop, key)
                instance = _Instance([weakref.ref(each, forget) for each in parameters])
                instance.digests, instance.ages = digests, [PATIENCE] * len(weights)
                self._instances[key] = instance
            elif digests == instance.digests and len(instance.packed) == len(weights):
                return instance.stages or self._unpacked
            return self._after_a_change(instance, weights, digests)

    def _digests_of(self, weights: list[torch.Tensor]) -> Sequence[Hashable]:
        if not self._settings.frozen:
            return _threads(torch.get_num_threads()).digests([*map(to_dlpack, weights)])
        # Seeing the changes that PyTorch has counted costs next to nothing.
        return [(each.data_ptr(), each.is_inference() or each._version) for each in weights]

    def _after_a_change(
        self, instance: _Instance, weights: list[torch.Tensor], digests: Sequence[Hashable]
    ) -> _Stages:
        instance.ages = [
            age + 1 if old == new else 0
            for age, old, new in zip(instance.ages, instance.digests, digests, strict=True)
        ]
        instance.digests = digests
        if any(digests[index] != digest for index, digest in instance.packed.items()):
            instance.stages, instance.packed = None, {}
            instance.ages = [0] * len(weights)
        settled = {
            index: digests[index] for index, age in enumerate(instance.ages) if age >= PATIENCE
        }
        if settled.keys() - instance.packed.keys():
            constants = {
                self._group.inputs[self._weights[index]]: kr.Constant(
                    weights[index].detach(), copy=False
                )
                for index in settled
            }
            instance.stages = _Stages(self._group, constants, self._settings.effort)
            instance.packed = settled
        return instance.stages or self._unpacked
