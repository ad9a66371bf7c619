import re
import subprocess
import sys

import pytest

from tests.docs.pages import blocks, page


@pytest.mark.parametrize("name", ["tutorial-notebook.md", "../README.md"])
def test_the_code_prints_what_its_comments_say(name, tmp_path):
    code = "\n".join(blocks(page(name), "python"))
    done = subprocess.run([sys.executable, "-c", code], cwd=tmp_path, capture_output=True, text=True)
    assert done.stdout.splitlines() == re.findall(r"^print\(.*\)  # (.*)$", code, re.M), done.stderr
    assert (done.returncode, "Warning" in done.stderr, "crowd" in done.stderr) == (0, False, False)
