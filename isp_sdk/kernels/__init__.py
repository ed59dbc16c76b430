"""How loops are compiled, cached, vectorised and cut into bands."""
