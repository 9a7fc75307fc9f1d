import os

import keirin as kr
import pytest

# Tests neither read nor write the user's own store.
os.environ["KEIRIN_STORE"] = "none"


@pytest.fixture
def runtime():
    return kr.Runtime(threads=2)
