"""Quietens TensorFlow, and splits the CPU into two devices for the tests of replicas."""

import importlib.machinery
import os
import sys

os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "2")
os.environ.setdefault("TF_FORCE_GPU_ALLOW_GROWTH", "true")  # The workers share any card.
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # Idle threads would spin on busy cores.


class SplitCpuOnImport:
    """The split must precede the first operation, and only some tests need TensorFlow at all."""

    def find_spec(self, name, path=None, target=None):
        if name != "tensorflow":
            return None
        spec = importlib.machinery.PathFinder.find_spec(name, path)
        execute = spec.loader.exec_module

        def execute_and_split(module):
            execute(module)
            config = sys.modules[name].config
            config.set_logical_device_configuration(
                config.list_physical_devices("CPU")[0], [config.LogicalDeviceConfiguration()] * 2
            )

        spec.loader.exec_module = execute_and_split
        return spec


sys.meta_path.insert(0, SplitCpuOnImport())
