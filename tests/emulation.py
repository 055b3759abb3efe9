"""Running the real nkctl as another CPU, under QEMU's user mode.

A child that nkctl starts with exec leaves the emulator; a fork stays inside it.
"""

import json
import subprocess
import sys

from tests.support import REPOSITORY, missing, program


def emulated_python(architecture, model):
    """The words that start Python as `model`, such as ("aarch64", "max,sve=off")."""
    # Where OPENBLAS_CORETYPE is set, NumPy runs that core's code on any emulated CPU.
    qemu = [program(f"qemu-{architecture}"), "-cpu", model, "-U", "OPENBLAS_CORETYPE"]
    if architecture == "x86_64":
        return [*qemu, sys.executable]
    root = REPOSITORY / ".cache" / "foreign" / architecture
    if not (root / "complete").exists():
        missing(f"there is no {architecture} Python; scripts/foreign-python builds one")
    return [
        *qemu,
        *("-L", str(root), "-E", f"PYTHONPATH={REPOSITORY}:{root / 'site'}"),
        # Compiling the standard library anew on each run would take seconds.
        *("-U", "PYTHONDONTWRITEBYTECODE"),
        str(root / "usr" / "bin" / "python3"),
    ]


def emulated_nkctl(architecture, model):
    """The words that start nkctl as `model`; the command's arguments follow them."""
    return [*emulated_python(architecture, model), "-m", "nkctl"]


def emulated_json(architecture, model, *arguments, exit_code=0, timeout=300):
    command = [*emulated_nkctl(architecture, model), *map(str, arguments), "--json"]
    done = subprocess.run(command, capture_output=True, text=True, timeout=timeout)
    assert done.returncode == exit_code, (done.stdout, done.stderr)
    return json.loads(done.stdout)
