"""A model and its files after `load`: changing them, and pickles."""

import copy
import multiprocessing
import os
import pickle
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import keirin as kr
import numpy as np
import onnx
import pytest
from keirin.onnx import stamps
from small_models import model_of, normal, saved

WEIGHTS = normal(64, 512)
TEXT = (
    "(float[rows, 64] x) => (float[rows, 512] y, float[64, 512] z) { y = MatMul(x, w) z = Neg(w) }"
)


def saved_layer(folder, weights=WEIGHTS, external=True):
    folder.mkdir(exist_ok=True)
    model = model_of(TEXT, w=weights)
    return saved(model, folder, save_as_external_data=external, location="weights")


def assert_is_the_layer(model):
    for rows, outputs in ((1, ["y"]), (200, ["y", "z"])):
        results = model({"x": normal(rows, 64)}, outputs)
        np.testing.assert_allclose(results["y"], normal(rows, 64) @ WEIGHTS, atol=1e-4)
    assert (results["z"] == -WEIGHTS).all()


def overwrite(path):
    """In place, and with the times that it had."""
    status = path.stat()
    data = path.read_bytes()
    with path.open("r+b") as file:
        file.write(data.replace(WEIGHTS.tobytes(), bytes(WEIGHTS.nbytes)).replace(b"Neg", b"Abs"))
    os.utime(path, ns=(status.st_atime_ns, status.st_mtime_ns))


CHANGES = pytest.mark.parametrize("change", [overwrite, lambda p: os.truncate(p, 0), Path.unlink])


@CHANGES
@pytest.mark.parametrize("external", [False, True])
def test_changing_the_files_after_load_changes_no_result(tmp_path, change, external):
    model = kr.onnx.load(saved_layer(tmp_path, external=external))
    for path in list(tmp_path.iterdir()):
        change(path)
    assert_is_the_layer(model)


def test_a_spawned_worker_gets_the_model_with_its_options(tmp_path, monkeypatch):
    saved_layer(tmp_path)
    monkeypatch.chdir(tmp_path)
    model = kr.onnx.load("model.onnx", kr.Runtime(threads=1))
    monkeypatch.chdir("/")
    assert len(pickle.dumps(model)) < WEIGHTS.nbytes / 20
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        y = pool.submit(model, {"x": normal(3, 64)}).result()["y"]
    np.testing.assert_allclose(y, normal(3, 64) @ WEIGHTS, atol=1e-4)


def test_a_pickle_keeps_the_runtime_and_the_options():
    model = kr.onnx.load(
        model_of(TEXT, w=WEIGHTS),
        kr.Runtime(threads=3),
        filter=kr.Filter(keep=["reference"]),
        numerics=kr.Numerics(deterministic=True),
        tuning=kr.Tuning(deadline=5),
    )
    again = pickle.loads(pickle.dumps(model))
    (step,) = again.plan({"x": normal(2, 64)}, ["y"]).steps
    assert "reference" in step.tag and step.problem.numerics.deterministic and step.threads == 3
    assert pickle.loads(pickle.dumps(model.inputs)) == again.inputs


def test_a_runtime_that_a_pickle_cannot_hold_is_refused():
    runtime = kr.Runtime()
    runtime.add_engine(kr.Engine("mine", [kr.OpKind.softmax], print))
    for each in (runtime, kr.Runtime(kr.cpu())):
        with pytest.raises(kr.Error, match="cannot be pickled"):
            pickle.dumps(kr.onnx.load(model_of(TEXT, w=WEIGHTS), each))


def test_a_pickle_of_a_proto_holds_it_as_it_was_loaded():
    proto = model_of(TEXT, w=WEIGHTS)
    model = kr.onnx.load(proto)
    proto.Clear()
    assert_is_the_layer(pickle.loads(pickle.dumps(model)))


@CHANGES
@pytest.mark.parametrize("name", ["model.onnx", "weights"])
def test_a_pickle_never_gives_another_model(tmp_path, change, name):
    model = kr.onnx.load(saved_layer(tmp_path))
    earlier = pickle.dumps(model)
    assert_is_the_layer(pickle.loads(earlier))
    change(tmp_path / name)
    with pytest.raises(kr.Error, match=f'{name}" has changed since the model was loaded'):
        pickle.dumps(model)
    with pytest.raises((kr.Error, FileNotFoundError)):
        pickle.loads(earlier)
    assert_is_the_layer(copy.deepcopy(model))


def test_a_pickle_notices_a_link_that_leads_elsewhere(tmp_path):
    saved_layer(tmp_path / "old")
    saved_layer(tmp_path / "new", -WEIGHTS)
    (tmp_path / "latest").symlink_to("old")
    earlier = pickle.dumps(kr.onnx.load(tmp_path / "latest/model.onnx"))
    (tmp_path / "latest").unlink()
    (tmp_path / "latest").symlink_to("new")
    with pytest.raises(kr.Error, match="has changed"):
        pickle.loads(earlier)


def test_a_write_within_one_tick_of_the_file_systems_clock_is_noticed(tmp_path, monkeypatch):
    path = saved_layer(tmp_path, external=False)
    status = stamps._status_of(path)
    monkeypatch.setattr(stamps, "_status_of", lambda _: status)
    monkeypatch.setattr(stamps, "TICK_NANOSECONDS", 10**12)
    model = kr.onnx.load(path)
    pickle.dumps(model)
    overwrite(path)
    with pytest.raises(kr.Error, match="has changed"):
        pickle.dumps(model)


def test_the_examples_model_is_what_its_text_says():
    examples = Path(__file__).parents[3] / "examples"
    text = (examples / "scale.txt").read_text("utf-8")
    assert onnx.load(examples / "scale.onnx") == onnx.parser.parse_model(text)
