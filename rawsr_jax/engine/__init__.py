"""Arrays in, arrays out, for any model: registration, the look, and tiles."""
