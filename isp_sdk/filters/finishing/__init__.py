"""Local tone, gain tables and sharpening."""
