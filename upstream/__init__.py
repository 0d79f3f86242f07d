"""The cached index: fetching, the serial rule, refresh and file fills."""
