"""Runs the `python` blocks of the README and the docs. Those of a page share their variables."""

import importlib.util
import re
from pathlib import Path

import keirin as kr
import pytest
from huggingface_hub import hf_hub_download

ROOT = Path(__file__).parents[2]
BLOCK = re.compile(r"^```python\n(.*?)^```", re.DOTALL | re.MULTILINE)
PAGES = [
    page
    for page in [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
    if BLOCK.search(page.read_text("utf-8")) and page.name != "pytorch.md"  # tests/pytorch has it.
]


def lack_of(block):
    """Return what a block needs and this machine does not have, if anything."""
    if "import torch" in block and importlib.util.find_spec("torch") is None:
        return "PyTorch"
    if download := re.search(r'hf_hub_download\("(.+?)", "(.+?)"\)', block):
        try:
            hf_hub_download(*download.groups())
        except OSError:
            return "Hugging Face"
    if "kr.cuda(" in block:
        try:
            kr.cuda()
        except kr.Error:
            return "a GPU"
    return None


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_the_samples_run(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    text = page.read_text("utf-8")
    variables = {}
    for block in BLOCK.finditer(text):
        if lack_of(block[1]) is None:
            # The blank lines make a traceback's line numbers the page's.
            source = "\n" * text.count("\n", 0, block.start(1)) + block[1]
            exec(compile(source, str(page), "exec"), variables)
    if not variables:
        pytest.skip(f"every sample needs {lack_of(text)}")
