# Moves 64 MiB to the device and back in two halves. The first half comes down while the second
# goes up. Try: nkctl stream run examples/double-buffer.yaml --trace trace.json --save out=out.npy
buffers:
  in: {where: host, usage: reusable, shape: [16777216], dtype: f32, fill: arange}
  work: {shape: [16777216], dtype: f32}
  out: {where: host, usage: reusable, shape: [16777216], dtype: f32}
steps:
  - {stream: up, copy: {from: in, to: work, count: 8388608}}
  - {stream: down, wait: up}
  - {stream: down, copy: {from: work, to: out, count: 8388608}}
  - {stream: up, copy: {from: in, from_offset: 8388608, to: work, to_offset: 8388608}}
  - {stream: down, wait: up}
  - {stream: down, copy: {from: work, from_offset: 8388608, to: out, to_offset: 8388608}}
