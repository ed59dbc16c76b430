"""The CPU engine: binary layers as XNOR and popcount, and float filters as blocked products.

Arrays of tokens are (tokens, channels), with the channels padded to whole vectors. Each kernel
does a whole layer for many rows, because threads that return to Python often queue for the GIL.
"""
