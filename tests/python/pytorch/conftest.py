import pytest
import torch


@pytest.fixture(autouse=True)
def fresh_compiler():
    torch.compiler.reset()
    torch.manual_seed(0)
    torch.set_num_threads(int(__import__("os").environ.get("TT",2)))


@pytest.fixture
def without_gradients():
    with torch.no_grad():
        yield
