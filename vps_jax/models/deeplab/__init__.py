"""Panoptic-DeepLab, and VPS-Transformer on top of it."""
