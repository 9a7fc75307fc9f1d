"""Runtimes, candidates, races, stores and engines that are written in Python."""

import json
import pickle
import weakref

import keirin as kr
import numpy as np
import pytest

ROWS = np.float32([[0, 0, 0, 0], [0, 0, 0, np.log(5)]])
SOFTMAX = [[0.25] * 4, [0.125, 0.125, 0.125, 0.625]]


@pytest.fixture
def graph():
    graph = kr.Graph()
    graph.output("y", kr.softmax(graph.input("x", kr.f32, ROWS.shape)))
    return graph


def build_softmax(problem):
    axis = problem.attributes["axis"]
    roles = [operand.role for operand in problem.operands]

    def run(*arrays):
        powers = np.exp(arrays[roles.index(kr.Role.x)])
        arrays[roles.index(kr.Role.result)][...] = powers / powers.sum(axis, keepdims=True)

    return kr.Kernel(run)


def engine(build=build_softmax, **options):
    return kr.Engine("mine", [kr.OpKind.softmax], build, **options)


def tag_of(plan):
    (step,) = plan.steps
    return step.tag


def test_a_plan_describes_and_times_its_steps(runtime, graph):
    plan = runtime.plan(graph)
    assert not plan.uses_reference
    assert (plan.spec("y").dims, plan.spec("y").strides) == ((2, 4), (4, 1))
    assert [(port.name, port.spec.dims) for port in plan.inputs + plan.outputs] == [
        ("x", (2, 4)),
        ("y", (2, 4)),
    ]
    profile = plan.profile({"x": ROWS})
    assert len(profile.seconds) == len(profile.steps) == 1
    for text in (str(plan), str(profile), json.dumps(json.loads(profile.chrome_trace()))):
        assert tag_of(plan) in text


def test_unnamed_tensors_go_by_their_numbers(runtime):
    graph = kr.Graph()
    x = graph.input("", kr.f32, (2,))
    doubled, negated = graph.output("", x + x), graph.output("", -x)
    plan = runtime.plan(graph)
    assert [port.name for port in plan.outputs] == [doubled.name, negated.name]
    outputs = plan({x: np.float32([1, 2])})
    assert [outputs[each.name].tolist() for each in (doubled, negated)] == [[2, 4], [-1, -2]]


def test_any_candidate_can_be_planned(runtime, graph):
    candidates = runtime.candidates(graph)
    assert kr.Note.reference in candidates[-1].notes
    for candidate in candidates:
        assert kr.Problem.parse(str(candidate.problem)) == candidate.problem
        for plan in (runtime.plan(graph, candidate), runtime.plan(graph, pin=[candidate.tag])):
            assert tag_of(plan) == candidate.tag
            np.testing.assert_allclose(plan({"x": ROWS})["y"], SOFTMAX, rtol=1e-6)


@pytest.mark.parametrize(
    "options",
    [
        {"keep": ["reference"]},
        {"skip": ["cpu."]},
        {"predicate": lambda candidate: candidate.priority < 0},
    ],
)
def test_a_filter_narrows_the_choice(runtime, graph, options):
    assert runtime.plan(graph, filter=kr.Filter(**options)).uses_reference


def test_an_error_carries_the_refusals_even_to_another_process(runtime, graph):
    with pytest.raises(kr.Error) as caught:
        runtime.plan(graph, filter=kr.Filter(keep=["no such tag"]))
    error = pickle.loads(pickle.dumps(caught.value))
    assert (error.code, str(error)) == (kr.ErrorCode.unsupported, str(caught.value))
    assert any(name.startswith("cpu.softmax") for name, _ in error.refusals)


def test_numerics_and_hints_reach_the_plan(runtime):
    def copy(layout):
        graph = kr.Graph()
        graph.output("y", kr.relu(graph.input("x", kr.f32, (2, 3), layout)))
        return graph

    hint = runtime.plan(copy(kr.ordered((1, 0))))
    plan = runtime.plan(copy(kr.any_layout), hint=hint, numerics=kr.Numerics(deterministic=True))
    assert plan.spec("x").strides == (1, 2)
    assert plan.steps[0].problem.numerics.deterministic


def test_an_ordinary_plan_comes_from_the_cache(runtime, graph):
    for _ in range(3):
        runtime.plan(graph)
    statistics = runtime.cache_statistics()
    assert (statistics.misses, statistics.hits) == (1, 2)


def test_a_race_is_stored_and_can_be_moved_and_pruned(graph, tmp_path):
    first, second = tmp_path / "first.sqlite", tmp_path / "second.sqlite"
    seen = []
    tuning = kr.Tuning(progress=seen.append)
    tag = tag_of(kr.Runtime(store=first).plan(graph, effort=kr.Effort.measure, tuning=tuning))
    assert tag in {progress.tag for progress in seen}
    (race,) = kr.Store(first, read_only=True).races()
    assert tag in [each.tag for each in race.measurements if each.verdict == kr.Verdict.won]

    assert kr.Store(second).merge([race]) == 1
    (step,) = kr.Runtime(shipped_stores=[second]).explain(graph).steps
    assert step.race_is_stored
    assert [ranked.candidate.tag for ranked in step.ranking if ranked.chosen] == [tag]
    assert kr.Store(second).prune(lambda each: each.problem == race.problem) == 1
    assert kr.Store(second).races() == []


def test_progress_cancels_by_returning_false_or_by_raising(graph, tmp_path):
    runtime = kr.Runtime(store=tmp_path / "store.sqlite")
    runtime.plan(graph, effort=kr.Effort.measure, tuning=kr.Tuning(progress=lambda _: False))
    with pytest.raises(ZeroDivisionError):
        runtime.plan(graph, effort=kr.Effort.measure, tuning=kr.Tuning(progress=lambda _: 1 / 0))
    assert kr.Store(tmp_path / "store.sqlite").races() == []
    assert not runtime.plan(graph).uses_reference


def test_an_interrupt_inside_a_callback_reaches_the_caller(runtime, graph):
    def interrupt(_):
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        runtime.plan(graph, filter=kr.Filter(predicate=interrupt))
    with pytest.raises(kr.Error, match="ZeroDivisionError"):
        runtime.plan(graph, filter=kr.Filter(predicate=lambda _: 1 / 0))


def test_a_python_engine_runs_and_outlives_its_runtime(graph):
    runtime = kr.Runtime()
    runtime.add_engine(engine())
    assert "mine" in [each.name for each in runtime.engines]
    plan = runtime.plan(graph)
    del runtime
    assert tag_of(plan) == "mine"
    np.testing.assert_allclose(plan({"x": ROWS})["y"], SOFTMAX, rtol=1e-6)


def test_a_python_engine_refuses_by_its_needs(runtime, graph):
    runtime.add_engine(engine(needs={"axis 0": lambda problem: problem.attributes["axis"] == 0}))
    explanation = runtime.explain(graph)
    assert ("mine", "needs axis 0") in explanation.steps[0].refusals
    assert "needs axis 0" in str(explanation)


def test_a_kernel_cannot_write_its_inputs(runtime, graph):
    runtime.add_engine(engine(lambda _: kr.Kernel(lambda *all: [each.fill(0) for each in all])))
    with pytest.raises(kr.Error, match="read-only"):
        runtime.plan(graph)({"x": ROWS})


def test_a_race_disqualifies_a_failing_python_engine_and_logs_it(graph):
    lines = []
    runtime = kr.Runtime(log=lambda level, line: lines.append((level, line)))
    runtime.add_engine(engine(lambda _: kr.Kernel(lambda *_: 1 / 0)))
    plan = runtime.plan(graph, effort=kr.Effort.measure)
    assert tag_of(plan) != "mine"
    assert any(
        level == kr.LogLevel.warning and "disqualified mine" in line for level, line in lines
    )


@pytest.mark.parametrize("run", [lambda x, result: None, lambda x, result: result.fill(True)])
def test_a_race_disqualifies_an_engine_that_is_wrong_on_booleans(run):
    graph = kr.Graph()
    graph.output("y", kr.reduce(graph.input("x", kr.boolean, (4096, 2)), kr.ReduceMode.min, [1]))
    lines = []
    runtime = kr.Runtime(log=lambda _, line: lines.append(line))
    runtime.add_engine(kr.Engine("mine", [kr.OpKind.reduce], lambda _: kr.Kernel(run)))
    runtime.plan(graph, effort=kr.Effort.measure, filter=kr.Filter(keep=["mine", "cpu.reduce"]))
    assert any("disqualified mine" in line for line in lines)


def test_callbacks_go_with_the_last_thing_that_needs_them(graph):
    def run(*_):
        pass

    def log(*_):
        pass

    alive = [weakref.ref(run), weakref.ref(log)]
    runtime = kr.Runtime(log=log)
    runtime.add_engine(engine(lambda _, run=run: kr.Kernel(run)))
    plan = runtime.plan(graph)
    del run, log, runtime
    assert alive[0]() is not None
    del plan
    assert [reference() for reference in alive] == [None, None]


def test_a_device_keeps_to_its_cap():
    lowest = kr.cpu_instruction_sets()[-1]
    runtime = kr.Runtime(kr.cpu(lowest), threads=3)
    assert (runtime.device.kind, runtime.device.instruction_set) == ("cpu", lowest)
    assert runtime.threads == 3


def test_a_missing_plugin_is_an_error(runtime, tmp_path):
    with pytest.raises(kr.Error, match="absent") as caught:
        runtime.load_plugin(tmp_path / "absent.so")
    assert caught.value.code == kr.ErrorCode.plugin


@pytest.mark.parametrize("sides", [(7, 1), (1, 7), (9, 33), (33, 9)])
@pytest.mark.parametrize("dilation", [1, 12])
def test_plans_whose_images_use_different_taps_share_int8_weights_rightly(runtime, sides, dilation):
    random = np.random.default_rng(0)
    weights = random.integers(-128, 128, (8, 8, 3, 3), np.int8)
    constant = kr.Constant(weights)
    plans = []
    for side in sides:
        graph = kr.Graph()
        x, w = graph.input("x", kr.u8, (1, 8, side, side)), graph.constant("w", constant)
        graph.output("y", kr.conv(x, w, padding=(dilation,) * 2, dilation=(dilation,) * 2))
        plans.append(runtime.plan(graph))
    for side, plan in zip(sides, plans):
        image = random.integers(0, 256, (1, 8, side, side), np.uint8)
        padded = np.pad(image[0].astype(int), [(0, 0), (dilation,) * 2, (dilation,) * 2])
        windows = np.lib.stride_tricks.sliding_window_view(padded, (2 * dilation + 1,) * 2, (1, 2))
        expected = np.einsum("ihwab,oiab->ohw", windows[..., ::dilation, ::dilation], weights)
        np.testing.assert_array_equal(plan({"x": image})["y"][0], expected)
