"""The routes and background jobs of one area each, which the site and the server collect."""
