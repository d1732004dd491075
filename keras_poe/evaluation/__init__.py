"""Calibrating and testing a trained model."""
