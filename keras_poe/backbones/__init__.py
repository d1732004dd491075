"""Backbones: a record for each, their networks, and the loading of their weights."""
