"""The routes that installers, uploaders and mirrors call."""
