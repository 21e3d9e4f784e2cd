"""The CUDA backend: CuPy arrays, cuBLAS, cuFFT and a few fused kernels."""
