"""The CPU engine: binary layers as XNOR and popcount, and float filters as blocked products.

`lanes` has the layout, and `wavefront` the order of work. Each kernel does a whole layer for many
rows, because threads that return to Python often queue for the GIL.
"""
