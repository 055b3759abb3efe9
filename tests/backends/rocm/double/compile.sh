# Builds kernel.hip twice: for the GPU, with the options given, and for the CPU to stand in for it.
set -euo pipefail
here=$(dirname "$0")
target=${1#--offload-arch=gfx}
lanes=0
if grep -qE '_(mfma|wmma)_|struct simdgroup_matrix' kernel.hip; then lanes=1; fi

{
    sed 's/__attribute__((shared, /static __attribute__((/' kernel.hip
    sed -nE 's/^NK_KERNEL void (\w+)\(.*/using msl::\1; ENTRY(\1)/p
             /^extern "C"/ { n; s/^void (\w+)\(.*/ENTRY(\1)/p }' kernel.hip
} > host.cpp
"$FAKE_ZIG" clang -std=c++17 -O1 -w -fPIC -nostdinc -fno-exceptions -fno-strict-aliasing \
    -march=native -DUSES_LANES=$lanes -DTARGET="0x${target%%:*}" -include "$here/builtins.h" \
    -c host.cpp 2> host.log &
"$FAKE_ZIG" clang -x hip --cuda-device-only --no-gpu-bundle-output -nogpuinc -nogpulib -nostdinc \
    "$@" -S kernel.hip -o device.s
"$FAKE_ZIG" clang -target amdgcn-amd-amdhsa -mcpu="gfx$target" -c device.s
wait $! || { cat host.log >&2; exit 1; }
"$FAKE_ZIG" ld.lld -shared host.o -o host.so
{ printf '%s\0' "$PWD/host.so"; cat device.o; } > image
