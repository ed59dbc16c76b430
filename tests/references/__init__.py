"""Each kernel's algorithm in plain NumPy, step by step, written to be read and not to be quick.

The reference of `isp_sdk/PATH` is `tests/references/PATH`, and a test holds the two together. The
references share only constants and tables with the kernels.
"""
