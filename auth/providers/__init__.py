"""Identity providers. Each module is imported only when the settings name its kind."""
