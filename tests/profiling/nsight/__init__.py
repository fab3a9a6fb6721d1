"""Kernels and access patterns, with what Nsight Compute counted for them on an H200."""
