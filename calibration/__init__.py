"""Built-in sensor profiles."""
