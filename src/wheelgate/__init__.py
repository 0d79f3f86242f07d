"""A PyPI gateway: cache PyPI, host private packages, and merge the two safely."""
