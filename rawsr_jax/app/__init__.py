"""What users run: photographs, batches and the command line."""
