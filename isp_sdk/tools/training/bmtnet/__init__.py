"""BMTNet in torch. Feature maps are (batch, rows, columns, channels)."""
