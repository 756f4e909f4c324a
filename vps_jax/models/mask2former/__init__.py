"""Mask2Former, a frame at a time."""
