"""Files in, files out: one photograph, or a batch."""
