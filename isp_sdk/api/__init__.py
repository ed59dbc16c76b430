"""What the commands and apps both use."""
