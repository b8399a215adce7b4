"""How it runs: the tiler, convolution kernels, compiler hints and the cache."""
