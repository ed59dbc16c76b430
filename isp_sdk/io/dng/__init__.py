"""Digital Negative 1.7."""
