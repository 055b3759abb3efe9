"""Kernels that are one chain of dependent steps: the clock, the pointer chase, and launches."""

from __future__ import annotations

from nkctl.backends.cpu.codegen import ir

CLOCK_CYCLES_A_PASS = 128
LOADS_A_PASS = 16


def _chain(setup: str, links: list[str]) -> str:
    """A loop that carries `%x0` through `links` to `%x<n>`, from and back to the first word."""
    last = f"%x{len(links)}"
    return ir.kernel(
        [
            "entry:",
            "%start = load i64, ptr %data",
            setup,
            "br label %loop",
            "loop:",
            "%left = phi i64 [%passes, %entry], [%left.next, %loop]",
            f"%x0 = phi i64 [%start, %entry], [{last}, %loop]",
            *links,
            ir.count_down("left", "loop", "done"),
            "done:",
            f"store i64 {last}, ptr %data",
            "ret void",
        ]
    )


def clock_source() -> str:
    """Adds the second word and xors the third, in turn: one cycle each, and none can overlap.

    The operands are registers, because some cores fold the add of a constant while renaming, and
    two kinds alternate so that the code generator cannot regroup them.
    """
    setup = """
        %add.at = getelementptr i64, ptr %data, i64 1
        %add = load i64, ptr %add.at
        %xor.at = getelementptr i64, ptr %data, i64 2
        %xor = load i64, ptr %xor.at
    """
    names = ["add", "xor"] * (CLOCK_CYCLES_A_PASS // 2)
    return _chain(setup, [f"%x{i + 1} = {name} i64 %x{i}, %{name}" for i, name in enumerate(names)])


def chase_source() -> str:
    """Loads the next address from the current one."""
    links = [
        f"%at{i} = inttoptr i64 %x{i} to ptr\n%x{i + 1} = load i64, ptr %at{i}"
        for i in range(LOADS_A_PASS)
    ]
    return _chain("", links)


def launch_source() -> str:
    """`count`, a stream kernel that adds 1 to its one argument; each launch follows the last."""
    return ir.function(
        "void @count(ptr %arguments) nounwind",
        [
            "entry:",
            "%counter = load ptr, ptr %arguments",
            "%before = load i32, ptr %counter",
            "%after = add i32 %before, 1",
            "store i32 %after, ptr %counter",
            "ret void",
        ],
    )
