"""Every way in: HTTP, the command line, and the jobs that they start."""
