"""Helpers for tests: running the real command, and finding outside programs and files."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

REPOSITORY = Path(__file__).resolve().parent.parent
NKCTL = [sys.executable, "-m", "nkctl"]


def missing(reason):
    """Skips for want of an outside program; in CI, which installs them all, that is a failure."""
    if os.environ.get("CI"):
        pytest.fail(reason)
    pytest.skip(reason)


def program(name):
    return shutil.which(name) or missing(f"{name} is not installed")


def shared_path(relative):
    """A file or folder beside the repository that holds other people's data."""
    path = REPOSITORY.parent / "shared" / relative
    if not path.exists():
        pytest.skip(f"../shared/{relative} is absent")
    return path


def run_nkctl(*arguments, env=None, prefix=(), timeout=120, **options):
    """Runs the command in a child; `env` adds to the environment."""
    options.setdefault("text", not isinstance(options.get("input"), bytes))
    return subprocess.run(
        [*prefix, *NKCTL, *map(str, arguments)],
        capture_output=True,
        env={**os.environ, **(env or {})},
        timeout=timeout,
        **options,
    )


def nkctl_json(*arguments, exit_code=0, **options):
    done = run_nkctl(*arguments, "--json", **options)
    assert done.returncode == exit_code, (done.stdout, done.stderr)
    return json.loads(done.stdout)
