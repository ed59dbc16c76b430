"""The values that everything passes around. Nothing here needs numba."""
