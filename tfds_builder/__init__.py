"""The TFDS builder of the raw super-resolution data set: `python -m tfds_builder --source FOLDER`."""
