"""Python's collector frees what refers to itself through a callback, and nothing that is in use."""

import gc
import weakref
from pathlib import Path

import keirin as kr
import numpy as np
import pytest


class Owner:
    """Holds some of Keirin's objects, whose callbacks are its own methods."""

    def agree(self, *_):
        return True

    def build(self, _):
        return kr.Kernel(self.run)

    def run(self, _, result):
        result[...] = 7


def softmax(length=4):
    graph = kr.Graph()
    graph.output("y", kr.softmax(graph.input("x", kr.f32, (length,))))
    return graph


def engine_of(build, **options):
    return kr.Engine("sevens", [kr.OpKind.softmax], build, **options)


def runtime_with(engine, **options):
    runtime = kr.Runtime(**options)
    runtime.add_engine(engine)
    return runtime


def with_all_it_makes(runtime):
    graph = softmax()
    plan = runtime.plan(graph)
    return runtime, plan, runtime.candidates(graph), runtime.explain(graph), runtime.engines


def result_of(plan):
    return plan({"x": np.zeros(4, np.float32)})["y"].tolist()


EXAMPLE = Path(__file__).parents[2] / "examples/scale.onnx"
CYCLES = {
    "log": lambda owner: kr.Runtime(log=owner.agree),
    "predicate": lambda owner: kr.Filter(predicate=owner.agree),
    "progress": lambda owner: kr.Tuning(progress=owner.agree),
    "kernel": lambda owner: kr.Kernel(owner.run),
    "build": lambda owner: engine_of(owner.build),
    "need": lambda owner: runtime_with(engine_of(print, needs={"nothing": owner.agree})),
    "plan": lambda owner: runtime_with(engine_of(owner.build)).plan(softmax()),
    "model": lambda owner: kr.onnx.load(
        EXAMPLE, kr.Runtime(log=owner.agree), filter=kr.Filter(predicate=owner.agree)
    ),
    "all": lambda owner: with_all_it_makes(runtime_with(engine_of(owner.build))),
}


@pytest.mark.parametrize("cycle", CYCLES)
def test_a_cycle_through_a_callback_is_collected(cycle):
    owner = Owner()
    owner.held = CYCLES[cycle](owner)
    alive = weakref.ref(owner)
    del owner
    gc.collect()
    assert alive() is None


def test_an_engine_does_not_keep_the_kernels_that_it_built_for_a_runtime():
    owners = [Owner()]
    engine = engine_of(lambda _: kr.Kernel(owners[0].run))
    owners[0].held = with_all_it_makes(runtime_with(engine))
    alive = weakref.ref(owners.pop())
    gc.collect()
    assert alive() is None


def test_a_kernel_lives_as_long_as_a_plan_has_it():
    built = []

    def build(_):
        owner = Owner()
        built.append(weakref.ref(owner))
        return kr.Kernel(owner.run)

    runtime = runtime_with(engine_of(build), cache_bytes=0)
    kept = runtime.plan(softmax())
    runtime.plan(softmax(5))
    assert [each() is not None for each in built] == [True, False]
    del runtime
    gc.collect()
    assert result_of(kept) == [7] * 4
    del kept
    assert built[0]() is None


def test_an_engine_that_is_taken_from_a_runtime_outlives_it():
    runtime = runtime_with(engine_of(Owner().build, needs={"nothing": Owner().agree}))
    candidate = runtime.candidates(softmax())[0]
    taken = [candidate.engine, *(each for each in runtime.engines if each.name == "sevens")]
    del runtime
    gc.collect()
    assert [result_of(runtime_with(each).plan(softmax())) for each in taken] == [[7] * 4] * 2
    del taken
    assert candidate.engine.name == "sevens"
    with pytest.raises(kr.Error, match="sevens"):
        runtime_with(candidate.engine)
