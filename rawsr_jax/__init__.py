"""Super-resolution from camera raw files, in JAX."""

__version__ = "0.1.0"
