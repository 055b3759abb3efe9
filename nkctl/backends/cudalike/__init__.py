"""What CUDA and HIP share: HIP's runtime is CUDA's under other names."""
