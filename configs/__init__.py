"""Recipes. Each file has `get_config(variant)`."""
