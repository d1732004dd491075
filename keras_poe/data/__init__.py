"""From files to examples: readers, the manifest, splits and the store. It needs no TensorFlow."""
