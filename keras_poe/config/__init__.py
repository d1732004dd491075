"""Experiment configs: nested dataclasses, and the order in which overrides apply."""
