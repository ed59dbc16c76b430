"""One file a format. Readers give raw frames; writers replace a file whole or not at all."""
