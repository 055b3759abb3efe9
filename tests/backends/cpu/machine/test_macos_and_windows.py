"""The readers of other systems, on answers laid out as their headers describe."""

import struct

from nkctl.backends.cpu.inventory import describe_machine
from nkctl.backends.cpu.machine.macos import read_macos
from nkctl.backends.cpu.machine.windows import decode_layout

MIB = 2**20


def sysctl_of(values):
    def sysctl(name):
        value = values.get(name)
        if isinstance(value, list):
            return struct.pack(f"<{len(value)}Q", *value)
        return None if value is None else value.to_bytes(4 if value < 2**31 else 8, "little")

    return sysctl


def test_apple_silicon_has_two_kinds_of_core_and_an_l2_for_each_cluster():
    values = {"hw.nperflevels": 2, "hw.memsize": 2**34, "kern.memorystatus_level": 50}
    for level, (cores, cache) in enumerate([(8, 12 * MIB), (2, 4 * MIB)]):
        own = {"logicalcpu": cores, "physicalcpu": cores, "l2cachesize": cache}
        own |= {"cpusperl2": min(cores, 4), "l1dcachesize": 2**16}
        values |= {f"hw.perflevel{level}.{key}": value for key, value in own.items()}
    machine = read_macos(sysctl_of(values))
    assert [kind["cores"] for kind in describe_machine(machine)["core_types"]] == [8, 2]
    assert machine.last_level_cache_bytes(machine.affinity) == 28 * MIB
    assert machine.usable_memory_bytes == 2**33


def test_an_intel_mac_has_two_threads_a_core():
    values = {"hw.logicalcpu": 8, "hw.physicalcpu": 4, "hw.cacheconfig": [8, 2, 2, 8]}
    machine = read_macos(sysctl_of(values | {"hw.l2cachesize": 2**18, "hw.l3cachesize": 8 * MIB}))
    assert [each.id for each in machine.usable_cores()] == [0, 2, 4, 6]
    assert [cache["instances"] for cache in describe_machine(machine)["caches"]] == [4, 1]


def record(relation, head, *masks):
    body = head + struct.pack("<H", len(masks)) + b"".join(struct.pack("<QH6x", *m) for m in masks)
    return struct.pack("<II", relation, 8 + len(body)) + body


def test_windows_records_span_processor_groups_and_kinds_of_core():
    both_groups = [(0b11, 0), (0b1, 1)]
    machine = decode_layout(
        record(3, bytes(22), *both_groups)
        + record(0, struct.pack("<BB20x", 1, 1), (0b11, 0))
        + record(0, struct.pack("<BB20x", 0, 0), (0b1, 1))
        + record(2, struct.pack("<BBHII18x", 3, 16, 64, 30 * MIB, 0), *both_groups)
        + record(2, struct.pack("<BBHII18x", 1, 8, 64, 2**15, 1), (0b11, 0))
        + record(1, struct.pack("<I18x", 0), *both_groups)
    )
    assert [(p.id, p.core, p.speed_rank) for p in machine.processors] == [
        (0, 0, 0),
        (1, 0, 0),
        (64, 64, 1),
    ]
    assert [(cache.level, cache.kind) for cache in machine.caches] == [
        (3, "unified"),
        (1, "instruction"),
    ]
    assert machine.last_level_cache_bytes([0, 64]) == 30 * MIB
    assert machine.numa_nodes[0].cpus == {0, 1, 64}
