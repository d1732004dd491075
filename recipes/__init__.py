"""The command line, the papers' experiments, sweeps, and the adapter to TFDS."""
