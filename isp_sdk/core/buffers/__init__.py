"""A camera's memory as rows of samples: layouts, packings and their checks."""
