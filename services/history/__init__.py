"""Download history: who has what, what is in use, and who is exposed."""
