"""The streaming step, and what runs it: prediction, tracking and export."""
