"""The loops of the memory probes: read, write or copy one window a pass.

A window is cut into equal runs, the streams, which are walked side by side: one prefetcher
stream cannot keep enough lines in flight to fill a memory bus. Lines that are left over follow
one at a time, so a pass moves exactly the window.
"""

from __future__ import annotations

from enum import IntEnum
from typing import NamedTuple

from nkctl.backends.cpu.codegen import ir
from nkctl.backends.cpu.codegen.instruction import MemoryUnit

LINE_BYTES = 64
# Sums that a read keeps apart, so that no load waits for the add before it.
_SUMS = 4
_PAGE_BYTES = 4096
_STAGGERED_FROM_BYTES = 16 * _PAGE_BYTES
# Were the mask a constant, the code generator would turn some streaming stores into plain ones.
_SVE_EVERY_LANE = (
    "%lanes = call <vscale x 2 x i1> @llvm.aarch64.sve.whilelo(i64 0, i64 %window_bytes)"
)
# A copy loads this many vectors before it stores them; more would not fit in the registers.
_COPY_BATCH = 8


class Field(IntEnum):
    """The 64-bit words of a memory kernel's data."""

    SOURCE = 0
    DESTINATION = 1
    WINDOW_BYTES = 2
    # The window starts at OFFSET. A pass adds HOP, and takes SPAN off if it reaches that.
    OFFSET = 3
    HOP = 4
    SPAN = 5
    # A write stores SEED + i * STRIDE in word i of the window, and a pass adds 1 to SEED.
    SEED = 6
    STRIDE = 7
    # A read adds every word that it loads to SUM.
    SUM = 8


class MemoryLoop(NamedTuple):
    """One way to walk a window."""

    access: str
    streams: int = 1
    # Lines that a stream moves before the next has its turn.
    lines: int = 4
    streaming_stores: bool = False
    # How far ahead each stream asks for its lines; 0 leaves that to the hardware.
    prefetch_bytes: int = 0
    # A cold pass finishes before the next begins, as one kernel would before another.
    fenced: bool = True

    def instructions(self, width: int) -> str:
        """In words, because the code generator picks among moves that do the same."""
        store = "streaming store" if self.streaming_stores else "store"
        moves = {"read": "load", "write": store}.get(self.access, f"load+{store}")
        return f"{8 * width}-bit {moves}"


def memory_source(loop: MemoryLoop, unit: MemoryUnit, architecture: str, scale: int = 1) -> str:
    """A module with `kernel`. `scale` is the vscale of a scalable unit."""
    return _Generator(loop, unit, architecture, scale).source()


class _Generator:
    def __init__(self, loop: MemoryLoop, unit: MemoryUnit, architecture: str, scale: int) -> None:
        self.loop, self.unit, self.architecture = loop, unit, architecture
        self.width = unit.width * (scale if unit.scalable else 1)
        self.is_scalar = unit.width == 8
        self.vector = ir.register_type("u64", 0 if self.is_scalar else unit.width, unit.scalable)
        self.sums = range(_SUMS if loop.access == "read" else 0)

    def source(self) -> str:
        loop, vector = self.loop, self.vector
        turn = loop.lines * LINE_BYTES
        lines = ["entry:"]
        for field in Field:
            name = field.name.lower()
            lines += [
                f"%{name}.at = getelementptr i64, ptr %data, i64 {field.value}",
                f"%{name} = load i64, ptr %{name}.at",
            ]
        lines += [
            self._run_length(turn),
            f"%tail.start = mul i64 %run, {loop.streams}",
            "%tail.bytes = sub i64 %window_bytes, %tail.start",
            *(f"%main.start{s} = mul i64 %run, {s}" for s in range(loop.streams)),
            *self._write_constants(),
            _SVE_EVERY_LANE if self.unit.scalable else "",
            "br label %pass",
            "pass:",
            "%left = phi i64 [%passes, %entry], [%left.next, %tail.done]",
            "%at = phi i64 [%offset, %entry], [%at.next, %tail.done]",
            "%first = phi i64 [%seed, %entry], [%first.next, %tail.done]",
            *(
                f"%pass.sum{i} = phi {vector} [zeroinitializer, %entry], [%tail.sum{i}, %tail.done]"
                for i in self.sums
            ),
            *self._walk(
                "main", "pass", [f"%main.start{s}" for s in range(loop.streams)], "%run", turn
            ),
            *self._walk("tail", "main", ["%tail.start"], "%tail.bytes", LINE_BYTES),
            self._fence() if loop.fenced else "",
            "%first.next = add i64 %first, 1",
            "%at.hopped = add i64 %at, %hop",
            "%at.wrapped = sub i64 %at.hopped, %span",
            "%at.inside = icmp ult i64 %at.hopped, %span",
            "%at.next = select i1 %at.inside, i64 %at.hopped, i64 %at.wrapped",
            ir.count_down("left", "pass", "done"),
            "done:",
            self._fence(),
            "store i64 %at.next, ptr %offset.at",
            "store i64 %first.next, ptr %seed.at",
            *self._store_sum(),
            "ret void",
        ]
        return ir.kernel(lines)

    def _run_length(self, turn: int) -> str:
        """Bytes in each stream: its share in whole turns, made a little shorter when it is long.

        Streams a multiple of the page size apart would fall on the same cache sets, and a load
        in one would be taken for a store in another, whose address ends in the same 12 bits.
        """
        streams = self.loop.streams
        stagger = _PAGE_BYTES // streams // turn * turn % _PAGE_BYTES
        return f"""
            %turns = udiv i64 %window_bytes, {turn * streams}
            %share = mul i64 %turns, {turn}
            %unstaggered = sub i64 %share, {stagger}
            %pages = and i64 %unstaggered, -{_PAGE_BYTES}
            %staggered = add i64 %pages, {stagger}
            %long = icmp uge i64 %share, {_STAGGERED_FROM_BYTES}
            %run = select i1 %long, i64 %staggered, i64 %share
        """

    def _fence(self) -> str:
        # A plain fence may become a locked add on x86, which need not drain streaming stores.
        x86 = self.architecture == "x86_64"
        return "call void @llvm.x86.sse2.mfence()" if x86 else "fence seq_cst"

    def _splat(self, name: str, scalar: str) -> str:
        if self.is_scalar:
            return f"{name} = add i64 {scalar}, 0"
        vector, mask = self.vector, self.vector.replace("i64", "i32")
        return f"""
            {name}.one = insertelement {vector} poison, i64 {scalar}, i64 0
            {name} = shufflevector {vector} {name}.one, {vector} poison, {mask} zeroinitializer
        """

    def _write_constants(self) -> list[str]:
        if self.loop.access != "write":
            return []
        indices = "add i64 0, 0" if self.is_scalar else f"call {self.vector} @llvm.stepvector()"
        return [
            f"%indices = {indices}",
            self._splat("%strides", "%stride"),
            f"%ramp = mul {self.vector} %indices, %strides",
            f"%gain.word = mul i64 %stride, {self.width // 8}",
            self._splat("%gain", "%gain.word"),
        ]

    def _walk(self, name: str, after: str, starts: list[str], length: str, turn: int) -> list[str]:
        """A loop over `length` bytes from each start. It leaves its sums as `%<name>.sum<i>`."""
        vector, access = self.vector, self.loop.access
        before = "%pass" if after == "pass" else f"%{after}.done"
        setup: list[str] = []
        body: list[str] = []
        # Each value carried round the loop: its name -> (its first value, its latest value).
        carried = {f"sum{i}": (f"%{after}.sum{i}", f"%{name}.in.sum{i}") for i in self.sums}
        for stream, start in enumerate(starts):
            prefix = f"%{name}{stream}"
            setup += self._stream_setup(prefix, start)
            if access == "write":
                carried[f"value{stream}"] = (f"{prefix}.value", f"%{name}.in.value{stream}")
            body += self._stream_turn(prefix, f"%{name}.byte", stream, turn, carried)
        return [
            *setup,
            f"%{name}.empty = icmp eq i64 {length}, 0",
            f"br i1 %{name}.empty, label %{name}.done, label %{name}",
            f"{name}:",
            f"%{name}.byte = phi i64 [0, {before}], [%{name}.next, %{name}]",
            *(
                f"%{name}.in.{key} = phi {vector} [{first}, {before}], [{latest}, %{name}]"
                for key, (first, latest) in carried.items()
            ),
            *body,
            f"%{name}.next = add i64 %{name}.byte, {turn}",
            f"%{name}.more = icmp ult i64 %{name}.next, {length}",
            f"br i1 %{name}.more, label %{name}, label %{name}.done",
            f"{name}.done:",
            *(
                f"%{name}.{key} = phi {vector} [{first}, {before}], [{latest}, %{name}]"
                for key, (first, latest) in carried.items()
                if key.startswith("sum")
            ),
        ]

    def _sides(self) -> list[str]:
        only = {"read": ["source"], "write": ["destination"]}
        return only.get(self.loop.access, ["source", "destination"])

    def _stream_setup(self, prefix: str, start: str) -> list[str]:
        lines = [f"{prefix}.offset = add i64 %at, {start}"]
        for side in self._sides():
            lines += [
                f"{prefix}.{side}.address = add i64 %{side}, {prefix}.offset",
                f"{prefix}.{side} = inttoptr i64 {prefix}.{side}.address to ptr",
            ]
        if self.loop.access == "write":
            lines += [
                f"{prefix}.word = lshr i64 {start}, 3",
                f"{prefix}.skipped = mul i64 {prefix}.word, %stride",
                f"{prefix}.first = add i64 {prefix}.skipped, %first",
                self._splat(f"{prefix}.firsts", f"{prefix}.first"),
                f"{prefix}.value = add {self.vector} {prefix}.firsts, %ramp",
            ]
        return lines

    def _stream_turn(
        self, prefix: str, byte: str, stream: int, turn: int, carried: dict[str, tuple[str, str]]
    ) -> list[str]:
        vector, access, sides = self.vector, self.loop.access, self._sides()
        lines = [
            f"{prefix}.{side}.now = getelementptr i8, ptr {prefix}.{side}, i64 {byte}"
            for side in sides
        ]
        for line in range(0, turn if self.loop.prefetch_bytes else 0, LINE_BYTES):
            ahead, distance = f"{prefix}.ahead{line}", self.loop.prefetch_bytes + line
            lines += [
                f"{ahead} = getelementptr i8, ptr {prefix}.{sides[0]}.now, i64 {distance}",
                f"call void @llvm.prefetch(ptr {ahead}, i32 0, i32 3, i32 1)",
            ]
        stores = []
        for index in range(turn // self.width):
            item = f"{prefix}.{index}"
            lines += [
                f"{item}.{side} = getelementptr {vector}, ptr {prefix}.{side}.now, i64 {index}"
                for side in sides
            ]
            if access != "write":
                lines.append(f"{item} = load {vector}, ptr {item}.source, align {self.width}")
            if access == "copy":
                stores.append(self._store(item, f"{item}.destination"))
                if len(stores) == _COPY_BATCH:
                    lines, stores = lines + stores, []
                continue
            count = stream * (turn // self.width) + index
            key = f"sum{count % _SUMS}" if access == "read" else f"value{stream}"
            first, latest = carried[key]
            if access == "write":
                lines.append(self._store(latest, f"{item}.destination"))
            addend = item if access == "read" else "%gain"
            lines.append(f"{item}.added = add {vector} {latest}, {addend}")
            carried[key] = (first, f"{item}.added")
        return lines + stores

    def _store(self, value: str, address: str) -> str:
        if self.loop.streaming_stores and self.unit.scalable:
            arguments = f"{self.vector} {value}, <vscale x 2 x i1> %lanes, ptr {address}"
            return f"call void @llvm.aarch64.sve.stnt1({arguments})"
        store = f"store {self.vector} {value}, ptr {address}, align {self.width}"
        return store + (", !nontemporal !{i32 1}" if self.loop.streaming_stores else "")

    def _store_sum(self) -> list[str]:
        if not self.sums:
            return []
        lines = ["%total0 = add i64 %sum, 0"]
        for i in self.sums:
            words = (
                f"add i64 %tail.sum{i}, 0"
                if self.is_scalar
                else f"call i64 @llvm.vector.reduce.add({self.vector} %tail.sum{i})"
            )
            lines += [f"%words{i} = {words}", f"%total{i + 1} = add i64 %total{i}, %words{i}"]
        return [*lines, f"store i64 %total{_SUMS}, ptr %sum.at"]
