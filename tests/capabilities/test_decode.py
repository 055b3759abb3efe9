import pytest

from nkctl.capabilities.decode import Cpu, decode
from nkctl.capabilities.explain import explain
from nkctl.capabilities.flag import Capability as C
from nkctl.capabilities.flag import names_of
from nkctl.capabilities.rules import RULES, architecture_of, llvm_features, with_prerequisites
from nkctl.capabilities.snapshot import Snapshot
from tests.capabilities.samples import ALL_X86, AMX, LOST_WITHOUT, leaves, words

EVERYTHING = C(2**35 - 1)


def bits(architecture, **sources):
    return words(decode([Snapshot(architecture, **sources)])[0]).removeprefix("SERIAL").strip()


def cpu(xcr0=0x600E7, **settings):
    cores = (Snapshot("x86_64", cpuid=leaves(), xcr0=xcr0),)
    return Cpu(cores, *decode(cores), EVERYTHING)._replace(**settings)


def test_every_cpu_bit_but_serial_has_a_rule_after_its_prerequisites():
    order = list(RULES)
    assert sum(order) == EVERYTHING - 1
    for position, bit in enumerate(order):
        assert all(order.index(needed) < position for needed in RULES[bit].needs)


def test_prerequisites_and_llvm_features():
    closed = with_prerequisites(C.GRANITEAMX)
    assert words(closed) == "HASWELL SKYLAKE GENOA SAPPHIRE SAPPHIREAMX GRANITEAMX"
    assert llvm_features(C.ALDER) == ["avx", "avx2", "fma", "f16c", "bmi", "bmi2", "avxvnni"]
    assert llvm_features(C.SERIAL | C.CUDA) == []
    assert [architecture_of(bit) for bit in (C.SERIAL, C.SME, C.CUDA)] == [None, "aarch64", None]


@pytest.mark.parametrize("place", LOST_WITHOUT, ids=str)
def test_each_cpuid_bit_takes_exactly_its_tiers_with_it(place):
    expected = [name for name in ALL_X86.split() if name not in LOST_WITHOUT[place].split()]
    assert bits("x86_64", cpuid=leaves(place)).split() == expected


@pytest.mark.parametrize(
    ("highest", "lost"), [(0x24, ""), (0x23, "DIAMOND"), (0x1D, "DIAMOND DIAMONDAMX"), (6, ALL_X86)]
)
def test_leaves_past_the_highest_are_not_believed(highest, lost):
    kept = bits("x86_64", cpuid=leaves(highest=highest)).split()
    assert set(ALL_X86.split()) - set(kept) == set(lost.split())


@pytest.mark.parametrize(
    ("xcr0", "expected"),
    [(0x3, ""), (0x7, "HASWELL ALDER SIERRA"), (0xE7, ALL_X86.removesuffix(f" {AMX}"))],
)
def test_xcr0_overrules_what_the_chip_offers(xcr0, expected):
    assert bits("x86_64", cpuid=leaves(), xcr0=xcr0) == expected


NEON, SVE, SME = 1 << 1, 1 << 22, 1 << 23


@pytest.mark.parametrize(
    ("hwcap", "hwcap2", "expected"),
    [
        (NEON | 1 << 9, 1 << 13, "NEON"),
        (NEON | 1 << 10, 0, "NEON NEONHALF"),
        (NEON | 1 << 20, 0, "NEON NEONSDOT"),
        (NEON | 1 << 23, 0, "NEON NEONFHM"),
        (NEON, 1 << 14, "NEON NEONBFDOT"),
        (NEON, 1 << 53, "NEON NEONFP8"),
        (SVE | 1 << 10, 0, "SVE SVEHALF"),
        (SVE, 1 << 9, "SVE SVESDOT"),
        (SVE, 1 << 12, "SVE SVEBFDOT"),
        (SVE, 1 << 1, "SVE SVE2"),
        (0, SME | 1 << 25, "SME SMEF64"),
        (0, SME | 1 << 40, "SME SMEBI32"),
        (0, 2**64 - 1 - SME, ""),
    ],
)
def test_arm_hwcaps(hwcap, hwcap2, expected):
    assert bits("aarch64", hwcap=hwcap, hwcap2=hwcap2) == expected


@pytest.mark.parametrize(
    ("hwcap", "hwprobe", "expected"),
    [
        (1 << 21, 1 << 2 | 1 << 48 | 1 << 31 | 1 << 53, "RVV"),
        (1 << 21, 1 << 2 | 1 << 17, "RVV RVVBB"),
        (1 << 21, 1 << 2 | 1 << 30, "RVV RVVHALF"),
        (1 << 21, 1 << 2 | 1 << 54, "RVV RVVBF16"),
        (1 << 21, None, "RVV"),
        (1 << 21, 1 << 48, ""),
        (0, 2**64 - 1, ""),
    ],
)
def test_riscv_hwprobe(hwcap, hwprobe, expected):
    assert bits("riscv64", hwcap=hwcap, hwprobe=hwprobe) == expected


def test_loongarch_needs_the_wide_vectors():
    assert [bits("loongarch64", hwcap=1 << bit) for bit in (4, 5)] == ["", "LOONGSONASX"]


def test_windows_on_arm_leaves_unknown_what_it_has_no_number_for():
    answers = {number: number in (29, 43, 55) for number in range(100)}
    found, unknown = decode([Snapshot("aarch64", windows_features=answers)])
    assert (words(found), words(unknown)) == ("SERIAL NEON NEONSDOT", "NEONFHM NEONFP8")


def test_disabling_a_bit_takes_those_built_on_it_but_never_serial():
    narrowed = cpu(disabled=C.GENOA | C.SERIAL)
    assert names_of(narrowed.detected ^ narrowed.enabled) == ["GENOA", "TURIN", *AMX.split()]


@pytest.mark.parametrize(
    ("subject", "bit", "status", "named"),
    [
        (cpu(), C.TURIN, "enabled", "all that it needs"),
        (cpu(), C.SVE, "absent", "aarch64"),
        (
            cpu(xcr0=7),
            C.TURIN,
            "absent",
            "(XCR0 is 0x7, without 0xe0) for its prerequisite SKYLAKE",
        ),
        (cpu(disabled=C.GENOA), C.GENOA, "disabled", "NKCTL_DISABLE names it"),
        (cpu(disabled=C.GENOA), C.TURIN, "disabled", "prerequisite GENOA"),
        (cpu(amx_refusal="no room"), C.GRANITEAMX, "refused", "no room"),
        (cpu(compiled=C.SERIAL), C.ALDER, "not-compiled", "no kernel"),
    ],
)
def test_explanations_name_what_decides(subject, bit, status, named):
    explanation = explain(subject, bit)
    assert explanation.status == status
    assert named in explanation.reason
