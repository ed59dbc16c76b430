"""Maps are (rows, columns, channels). `weights` are a model file's, and `name` is a layer's."""
