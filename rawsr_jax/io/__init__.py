"""The only code that touches image files."""
