"""The stage protocol, the registry, pipeline files and the runner. It knows no particular stage."""
