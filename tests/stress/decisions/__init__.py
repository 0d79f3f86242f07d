"""Random histories of a gateway, with every route held to a model after each step."""
