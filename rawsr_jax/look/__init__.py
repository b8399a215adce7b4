"""A reference picture: finding it in the raw, and fitting its look and its straight lines."""
