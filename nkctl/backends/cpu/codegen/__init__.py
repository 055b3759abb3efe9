"""The CPU probes as LLVM IR: a table of instructions over a few loop generators."""
