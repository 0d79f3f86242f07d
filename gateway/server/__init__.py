"""The serving process: sockets, workers, reloads and background jobs."""
