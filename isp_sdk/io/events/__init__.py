"""Event streams: one file a format."""
