"""The local side and the composition: hosting, ownership, merging and policy."""
