"""The networks of `keras_poe.architectures`, and the layers that they are made of."""
