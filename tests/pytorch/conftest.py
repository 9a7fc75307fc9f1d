import os

import pytest
import torch

# Tests neither read nor write the user's own store.
os.environ["KEIRIN_STORE"] = "none"


@pytest.fixture(autouse=True)
def fresh_compiler():
    torch.compiler.reset()
    torch.manual_seed(0)
    torch.set_num_threads(2)


@pytest.fixture
def without_gradients():
    with torch.no_grad():
        yield
