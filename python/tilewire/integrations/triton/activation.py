"""The few additions to Triton that must be in place before any driver is chosen."""

import functools
import sys
from typing import Any

from tilewire.integrations.triton import versions


def _add_choice(cpu_driver: Any) -> None:
    """Adds `set_active_to_cpu`, and picks the CPU without importing PyTorch where that is right."""
    module: Any = sys.modules["triton.runtime.driver"]
    create_other = module._create_driver
    module._create_driver = lambda: cpu_driver() if cpu_driver.is_active() else create_other()
    module.DriverConfig.set_active_to_cpu = lambda config: config.set_active(cpu_driver())


def _tune_with_arrays(cpu_driver: Any) -> None:
    """A program's first launch may be a trial, so this cannot wait for the driver."""
    runtime = sys.modules["triton.runtime"]
    bench = runtime.Autotuner._bench

    @functools.wraps(bench)
    def bench_with_arrays(tuner: Any, /, *args: Any, **kwargs: Any) -> Any:
        if isinstance(runtime.driver.active, cpu_driver):
            from tilewire.integrations.triton.arrays import adapt_hooks

            adapt_hooks(tuner)
        return bench(tuner, *args, **kwargs)

    runtime.Autotuner._bench = bench_with_arrays


def offer(cpu_driver: Any) -> None:
    # Those who never use Tilewire must still be able to import any release of Triton.
    if not versions.is_supported():
        return

    def extend() -> None:
        _add_choice(cpu_driver)
        _tune_with_arrays(cpu_driver)

    # Triton finds its back ends while `triton.runtime` is half imported. `triton.testing` follows.
    class ImportWatcher:
        def find_spec(self, name: str, path: object = None, target: object = None) -> None:
            if name == "triton.testing":
                # A new list, since the import system is walking the old one.
                sys.meta_path = [finder for finder in sys.meta_path if finder is not self]
                extend()

    if "triton.testing" in sys.modules:
        extend()
    else:
        sys.meta_path.insert(0, ImportWatcher())
