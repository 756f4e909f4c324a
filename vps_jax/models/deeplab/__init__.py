"""Panoptic-DeepLab, and VPS-Transformer and ViP-DeepLab on top of it."""
