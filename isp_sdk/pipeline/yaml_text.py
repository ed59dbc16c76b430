"""How the names in a pipeline's settings are compared."""

from isp_sdk.yaml_text import normal_key

__all__ = ["normal_key"]
