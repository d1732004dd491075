"""What `train` imports, in its order. Only the process that `forked` forks from imports this."""

import gc
import importlib

from keras_poe import console

console.start()
console.load_tensorflow()
for name in ("keras_poe.training.driver", "tensorflow_probability"):
    importlib.import_module(name)
gc.freeze()
