"""The conformance suite on a GPU: two drivers for its checks, and its tests of the languages."""

import ctypes
import threading

import numpy as np
import torch
from benchmarks.gpu.modules import checked, launch, load_module
from cuda.bindings import driver as cuda

import tilewire
from conformance import atomic_checks, test_language, test_libshmem_device, test_mori  # noqa: F401
from conformance.checks import CHECKS
from conformance.drivers import BUFFER_BYTES, Driver
from gpu import dispatch
from gpu.mirror import mirrored_arrays

_own = threading.local()


class GpuBuffer:
    def __init__(self, tensor):
        self.tensor = tensor
        self.address = tensor.data_ptr()

    def write(self, values):
        data = torch.from_numpy(np.ravel(values).view(np.uint8))
        self.tensor[: len(data)].copy_(data)

    def read(self, dtype, count):
        return self.tensor[: count * np.dtype(dtype).itemsize].cpu().numpy().view(dtype)


def c_kernels():
    """Each PE loads them once, and before any PE launches."""
    if not hasattr(_own, "kernels"):
        architecture = "sm_{}{}".format(*torch.cuda.get_device_capability())
        if tilewire.my_pe() == 0:
            dispatch.c_images(architecture)
        tilewire.barrier_all()
        _own.kernels = {}
        for shard, image in enumerate(dispatch.c_images(architecture)):
            module = load_module(image)
            tilewire.init_module(int(module))
            for function in dispatch.C_FUNCTIONS[shard :: dispatch.SHARDS]:
                name = f"call_{function.symbol}".encode()
                _own.kernels[function.symbol] = checked(cuda.cuModuleGetFunction(module, name))
        tilewire.barrier_all()
    return _own.kernels


class KernelDriver(Driver):
    """Calls the C symbols from CUDA kernels, and `in_triton` from a Triton kernel."""

    def __init__(self, warps, in_triton=()):
        self.me, self.count = tilewire.my_pe(), tilewire.n_pes()
        self.left, self.right = (self.me - 1) % self.count, (self.me + 1) % self.count
        self.remote = GpuBuffer(tilewire.zeros(BUFFER_BYTES, torch.uint8))
        self.signals = GpuBuffer(tilewire.zeros(BUFFER_BYTES, torch.uint8))
        self.local = GpuBuffer(torch.zeros(BUFFER_BYTES, dtype=torch.uint8, device="cuda"))
        self.warps = warps
        self.numbers = {function.symbol: number for number, function in enumerate(in_triton)}
        self.pinned = torch.zeros(dispatch.SLOTS + dispatch.THREADS, dtype=torch.int64).pin_memory()
        self.slots = self.pinned.numpy()
        self.kernels = c_kernels()
        self.stream = tilewire.current_gpu().stream

    def invoke(self, function, arguments):
        self.slots[:] = -1
        for index, kind in enumerate(function.parameters.values()):
            value = np.array(arguments[index])
            self.slots[index:].view(dispatch.stored_as(kind))[:1] = value.astype(
                dispatch.stored_as(kind)
            )
        results = self.slots[dispatch.SLOTS :]
        if function.symbol in self.numbers:
            number = self.numbers[function.symbol]
            dispatch.dispatch[(1,)](number, self.pinned, function.interface, num_warps=self.warps)
            tilewire.synchronize()
            assert (results == results[0]).all(), "the program's threads disagree"
        else:
            pointer = ctypes.c_void_p(self.pinned.data_ptr())
            launch(self.kernels[function.symbol], 1, (16, 2 * self.warps), self.stream, pointer)
            tilewire.synchronize()
        if function.result != "void":
            return results.view(dispatch.stored_as(function.result))[0].item()
        return None


def check_functions(driver, functions):
    for function in functions:
        try:
            CHECKS[function.family](driver, function)
        except AssertionError as error:
            raise AssertionError(f"{function.symbol} is wrong on PE {driver.me}") from error


def c_symbols(warps):
    """Only the forms of a warp or block depend on its size, so the others run once."""
    functions = [
        each for each in dispatch.C_FUNCTIONS if warps == 1 or each.scope in ("warp", "block")
    ]
    check_functions(KernelDriver(warps), functions)


def triton_functions(warps):
    for functions in dispatch.TRITON_FUNCTIONS.values():
        check_functions(KernelDriver(warps, functions), functions)


LANGUAGE_TESTS = [
    test_language.test_copies_count_elements_of_any_type,
    test_language.test_masked_tiles,
    test_language.test_rows_go_to_a_tensor_of_pes,
    test_language.test_atomics,
    test_language.test_concurrent_adds_to_adjacent_signals_lose_nothing,
    test_language.test_a_barrier_is_reused_at_once_by_a_grid_of_many_programs,
    test_language.test_one_program_can_stand_for_its_pe_in_a_team,
    test_libshmem_device.test_copies_of_all_eleven_types,
    test_libshmem_device.test_the_whole_table_of_atomics,
    test_libshmem_device.test_every_program_calls_each_collective,
    test_libshmem_device.test_the_names_of_nvidia_kernels,
]


def languages(warps):
    tests = list(LANGUAGE_TESTS)
    if tilewire.n_pes() == 2:
        tests.append(test_language.test_two_kernels_of_one_name)
        tests.append(test_mori.test_wrappers_take_pointers_and_tensors)
    for test in tests:
        with mirrored_arrays(num_warps=warps):
            test.body()
        tilewire.barrier_all()
