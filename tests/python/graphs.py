"""Running a function of tensors on arrays."""

import keirin as kr


def graph_of(function, arrays, layout=kr.row_major):
    """`function` gets the graph and an input for each array. It gives a tensor, or several."""
    graph = kr.Graph()
    inputs = [graph.input("x", kr.Constant(a.copy()).type, a.shape, layout) for a in arrays]
    results = function(graph, *inputs)
    for index, result in enumerate([results] if isinstance(results, kr.Tensor) else results):
        graph.output(str(index), result)
    return graph, dict(zip(inputs, arrays))


def outputs_of(function, *arrays, **options):
    """The list of the outputs of `graph_of`, planned with these options."""
    graph, inputs = graph_of(function, arrays)
    return list(kr.Runtime(threads=2).plan(graph, **options)(inputs).values())


def run_fast(runtime, function, *arrays, layout=kr.row_major):
    """Without the reference engine. `function` gets only the inputs, and one result is no list."""
    graph, inputs = graph_of(lambda _, *tensors: function(*tensors), arrays, layout)
    plan = runtime.plan(graph)
    assert not plan.uses_reference
    outputs = list(plan(inputs).values())
    return outputs if len(outputs) > 1 else outputs[0]
