"""Mask2Former for single frames, and Mask2Former-VPS for clips."""
