"""The examples of docs/kernel.md work as they are printed."""

import math
import re

from tests.support import REPOSITORY, nkctl_json

PAGE = (REPOSITORY / "docs" / "kernel.md").read_text()


def first_block(language):
    return re.search(rf"```{language}\n(.*?)```", PAGE, re.DOTALL)[1]


def test_the_file_passes():
    assert nkctl_json("kernel", "run", "-", input=first_block("yaml"))["verdict"] == "pass"


def test_the_python_gives_e():
    names = {}
    exec(first_block("python"), names)
    assert abs(names["y"][1] - math.e) < 1e-6
