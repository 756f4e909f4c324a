"""Scores of a model, of anyone's prediction files, and of several side by side."""
