"""One trainer for every model family. Stages are data."""
