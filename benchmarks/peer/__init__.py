"""The PyTorch side of the benchmarks. It imports neither TensorFlow nor keras_poe."""
