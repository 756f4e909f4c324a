"""Default settings, which the files in configs/ change a few lines at a time."""
