"""The CPU engine: binary layers as XNOR and popcount, one row of tokens at a time.

A row is (tokens, channels), with the channels padded to whole vectors.
"""
