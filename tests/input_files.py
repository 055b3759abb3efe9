"""The project's own rules, kernel and plan files, and the real reader of each kind."""

from nkctl.checks.rules_file import read_rules
from nkctl.files.document import read_document
from nkctl.kernels.file import Changes, parse_kernel_file
from nkctl.streams.plan import parse_plan
from tests.support import REPOSITORY

_KEYS = {"kernel": {"outputs"}, "plan": {"steps", "buffers"}, "rules": {"rules", "require"}}


def kind_of(content):
    """None for YAML that is another program's."""
    keys = set(content) if isinstance(content, dict) else set()
    if "steps" in keys and "buffers" not in keys:
        return None
    return next((kind for kind, marks in _KEYS.items() if marks & keys), None)


def example_files():
    folders = ("examples", "nkctl/kernels/examples", "tests/fixtures")
    paths = sorted(path for folder in folders for path in (REPOSITORY / folder).rglob("*.yaml"))
    return [path for path in paths if kind_of(read_document(str(path)).plain())]


def read_as(kind, path):
    if kind == "rules":
        return read_rules(str(path), has_baseline=False)
    document = read_document(str(path))
    return parse_plan(document) if kind == "plan" else parse_kernel_file(document, Changes())
