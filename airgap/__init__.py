"""Prefetching, bundles and offline misses, for networks with no route to the upstream."""
