"""What the fork server imports once, so that each local worker starts ready for its tasks."""

import gc
from importlib import import_module

gc.disable()
import_module("distributed")
import_module("mmpipe.job.verify")
import_module("numba.core.registry").cpu_target.target_context.refresh()
gc.freeze()  # the collector need never visit what was imported, nor unshare its pages
gc.enable()
