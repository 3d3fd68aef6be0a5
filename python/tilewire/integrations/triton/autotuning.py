"""Autotuning for kernels that communicate."""

import re
import statistics
import time
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import triton
from triton.runtime.autotuner import Autotuner
from triton.runtime.jit import TensorWrapper

from tilewire import _runtime, memory, teams
from tilewire.device_library import DeviceFunction, functions_called


def _snapshot(array: Any) -> Any:
    return array.clone() if hasattr(array, "clone") else array.copy()


def _arrays_in(value: Any) -> Iterator[Any]:
    if memory.is_array(value) and not isinstance(value, TensorWrapper):
        yield value
    elif isinstance(value, tuple):
        for item in value:
            yield from _arrays_in(item)
    # A tensor descriptor, or the result of `triton.reinterpret`.
    elif hasattr(value, "base"):
        yield from _arrays_in(value.base)


def _needs_lockstep(called: Sequence[DeviceFunction]) -> bool:
    """Whether one PE's trial of a kernel that calls these could disturb another PE's."""
    waits = any(each.effect == "waits" for each in called)
    senders = "signal|atomic|put|^p$" if waits else "signal|atomic"
    return any(
        each.callers or (each.effect == "memory" and re.search(senders, each.family))
        for each in called
    )


def refuse_trial_alone(tuner: Any, arguments: Any, options: dict[str, Any]) -> None:
    """Under Triton's own autotuner, each PE makes as many trials as its own clock allows."""
    if isinstance(tuner, LockstepAutotuner) or _runtime.n_pes() == 1:
        return
    try:
        kernel = tuner.fn.run(*arguments, **{**options, "warmup": True})
        called = functions_called(kernel.asm["ttir"], by_name=True)
    except Exception:
        # The trial meets the same error, and Triton knows which ones to pass over.
        return
    if _needs_lockstep(called):
        raise RuntimeError(
            f"kernel `{kernel.name}` signals other PEs, so they must all make the same trials.\n"
            "  Use tilewire.autotune in place of triton.autotune."
        )


class LockstepAutotuner(Autotuner):
    """Triton's autotuner, with every trial started together from the same memory on all PEs.

    All PEs see the same times, those of the slowest, and so all choose the same configuration.
    """

    def __init__(
        self,
        fn: Any,
        configs: Sequence[Any],
        key: Sequence[str],
        *,
        team: int = teams.TEAM_WORLD,
        trials: int = 5,
        reset_to_zero: Sequence[str] = (),
        restore_value: Sequence[str] = (),
        prune_configs_by: dict[str, Any] | None = None,
    ) -> None:
        if trials < 1:
            raise ValueError(f"autotune: `trials` must be at least 1, not {trials}")
        super().__init__(
            fn,
            fn.arg_names,
            configs,
            key,
            reset_to_zero,
            restore_value,
            pre_hook=self._reset,
            post_hook=self._stop_clock,
            prune_configs_by=prune_configs_by,
            do_bench=self._time,
        )
        # One PE might find a result on disk while another starts its trials.
        self.cache_results = False
        self._team = team
        self._trials = trials
        self._saved: list[tuple[Any, Any]] | None = None
        self._start = self._seconds = 0.0

    def run(self, *args: Any, **kwargs: Any) -> Any:
        try:
            return super().run(*args, **kwargs)
        finally:
            self._saved = None

    def _reset(self, arguments: dict[str, Any], reset_only: bool = False) -> None:
        # Until this barrier a peer's last kernel may still write here.
        self._finish()
        teams.barrier(self._team)
        if self._saved is None:
            self._saved = [
                (array, _snapshot(array))
                for name, value in arguments.items()
                for array in _arrays_in(value)
                if name in self.restore_value or memory.is_symmetric(array)
            ]
        for array, contents in self._saved:
            array[...] = contents
        for name in self.reset_to_zero:
            arguments[name][...] = 0
        self._finish()
        teams.barrier(self._team)
        self._start = time.perf_counter()

    def _stop_clock(self, arguments: dict[str, Any], exception: Exception | None) -> None:
        self._finish()
        self._seconds = time.perf_counter() - self._start

    @staticmethod
    def _finish() -> None:
        triton.runtime.driver.active.get_device_interface().synchronize()

    def _time(self, launch: Callable[[], None], quantiles: Sequence[float]) -> list[float]:
        # The first launch compiles.
        launch()
        milliseconds = []
        for _ in range(self._trials):
            launch()
            milliseconds.append(
                1e3 * max(_runtime.all_gather("autotune", self._team, self._seconds))
            )
        return [statistics.median(milliseconds), min(milliseconds), max(milliseconds)]


def autotune(
    configs: Sequence[Any], key: Sequence[str], **options: Any
) -> Callable[[Any], LockstepAutotuner]:
    """`triton.autotune` for a kernel that all PEs of a team launch together, with the same key.

    Symmetric arguments, signals among them, are put back as they were before each trial and before
    the real launch. The options are those of `LockstepAutotuner`.
    """
    return lambda fn: LockstepAutotuner(fn, configs, key, **options)
