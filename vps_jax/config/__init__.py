"""Typed settings, and the base recipes that the files in configs/ change a few lines at a time."""
