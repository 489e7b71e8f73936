"""What the fork server imports once, so that each local worker starts ready for its tasks."""

import gc
from contextlib import suppress
from importlib import import_module

gc.disable()
import_module("distributed")
for module in ("job.verify", "results.verify"):
    import_module(f"mmpipe.{module}")
with suppress(ImportError):
    import_module("pandas")  # each Dask worker does, to report its version
import_module("numba.core.registry").cpu_target.target_context.refresh()
gc.freeze()  # the collector need never visit what was imported, nor unshare its pages
gc.enable()
