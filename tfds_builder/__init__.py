"""The TFDS builder of the raw super-resolution data set: `python -m tfds_builder --source FOLDER`."""

from tfds_builder.tfds_builder import RawSr  # which makes `raw_sr` known to TFDS

__all__ = ["RawSr"]
