"""Writing an index as a static tree, for a plain web server."""
