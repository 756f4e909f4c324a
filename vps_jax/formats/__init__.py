"""Label and result formats: how each is recognised, read and written."""
