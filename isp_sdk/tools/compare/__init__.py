"""One capture through several pipelines, side by side on a page."""
