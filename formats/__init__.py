"""Readers and writers of wire and file formats, with no I/O of their own."""
