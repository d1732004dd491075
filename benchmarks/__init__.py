"""Side-by-side measurements of keras_poe and its PyTorch alternatives."""
