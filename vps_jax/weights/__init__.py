"""Brings in weights from elsewhere, and accounts for every tensor on both sides."""
