"""python -m keirin.onnx, and how it measures."""

import json

import numpy as np
import pytest
from keirin.onnx import peers
from keirin.onnx.__main__ import main
from keirin.onnx.measuring import difference, ratio_of, timed_turns
from small_models import cnn, saved


@pytest.fixture
def arguments(tmp_path):
    return [str(saved(cnn(), tmp_path)), "--seconds=0", "--shape=height=20", "--shape=width=12"]


def test_it_explains_compares_and_traces(arguments, tmp_path, capsys):
    trace = tmp_path / "trace.json"
    assert main([*arguments, "--threads=1", "--versus=onnxruntime", f"--trace={trace}"]) == 0
    printed = capsys.readouterr().out
    for part in (
        "cpu.conv",
        "image float32 [1, 3, 20, 12]",
        "scores float32 [1, 10]",
        "differs by",
    ):
        assert part in printed
    assert "cpu.conv" in json.dumps(json.loads(trace.read_text()))


def test_it_fails_when_a_peer_disagrees(arguments, monkeypatch):
    wrong = {"scores": np.ones((1, 10), np.float32)}
    monkeypatch.setitem(peers.PEERS, "onnxruntime", lambda path, threads: lambda inputs: wrong)
    assert main([*arguments, "--versus=onnxruntime"]) == 1


def test_it_names_the_dimensions_when_given_another(arguments, capsys):
    assert main([*arguments, "--shape=depth=3"]) == 2
    assert "batch, height, image, width" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("ours", "expected"),
    [([1, -4, np.nan], 0), ([2, -4, np.nan], 0.25), ([1, -4, 0], np.inf), ([1], np.inf)],
)
def test_a_difference_is_a_share_of_the_largest_output(ours, expected):
    assert difference({"y": np.array(ours)}, {"y": np.array([1, -4, np.nan])}) == expected


def test_sides_take_turns():
    calls = []
    times = timed_turns([lambda name=name: calls.append(name) for name in "ab"], 0, rounds=2)
    assert "".join(calls) == "aabbaabb"
    assert np.shape(times) == (2, 2)


def test_a_ratio_compares_the_same_turns():
    # The machine is fast in our first turn alone, and slow in the last of both.
    assert ratio_of(theirs=[4, 4, 8], ours=[1, 2, 4]) == 2
