"""Outbound HTTP: credentials, proxies, retries and the address guard."""
