"""Layers and backbones that model families share."""
