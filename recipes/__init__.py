"""Experiments as config, input pipelines, the training driver, the report and the command line."""
