"""The Pallas kernels that ship with JAX, each with its inputs and its result in jax.numpy."""

import dataclasses
from collections.abc import Callable
from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
from jax.experimental.pallas.ops.gpu import attention_mgpu as attention
from jax.experimental.pallas.ops.gpu import blackwell_matmul_mgpu as blackwell
from jax.experimental.pallas.ops.gpu import blackwell_ragged_dot_mgpu as blackwell_ragged
from jax.experimental.pallas.ops.gpu import hopper_matmul_mgpu as hopper
from jax.experimental.pallas.ops.gpu import hopper_mixed_type_matmul_mgpu as mixed
from jax.experimental.pallas.ops.gpu import ragged_dot_mgpu as ragged


@dataclasses.dataclass
class Case:
    function: Callable
    inputs: list[np.ndarray]
    expected: np.ndarray
    # Of the largest result.
    tolerance: float = 2**-10


def normal(*shapes, dtype=np.float16):
    random = np.random.default_rng(0)
    return [random.standard_normal(shape).astype(dtype) for shape in shapes]


def dot(a, b, dtype):
    return np.asarray(jnp.dot(a.astype(np.float32), b.astype(np.float32))).astype(dtype)


def hopper_matmul(m=512, n=512, k=512, **options):
    config = hopper.TuningConfig(128, 64, 64, 2, **options)
    a, b = normal((m, k), (k, n))
    return Case(lambda a, b: hopper.matmul(a, b, None, config), [a, b], dot(a, b, np.float16))


def blackwell_matmul(collective):
    config = blackwell.TuningConfig(128, 128, 64, 2, collective)
    a, b = normal((768, 256), (256, 512))
    return Case(partial(blackwell.matmul_kernel, config=config), [a, b], dot(a, b, np.float16))


def mixed_matmul():
    config = mixed.TuningConfig(64, 64, 64, 2)
    a = np.random.default_rng(1).integers(-128, 128, (128, 256), np.int8)
    [b] = normal((256, 256), dtype=jnp.bfloat16)
    kernel = partial(mixed.mixed_matmul_kernel, out_dtype=jnp.bfloat16, config=config)
    return Case(kernel, [a, b], dot(a, b, jnp.bfloat16), 2**-7)


def ragged_dot():
    sizes = np.array([37, 0, 150, 69], np.int32)
    a, b = normal((256, 192), (4, 192, 128))
    blocks = {"block_m": 64, "block_n": 64, "block_k": 64, "grid_block_n": 1}

    def kernel(sizes, a, b):
        return ragged.ragged_dot(a, b, group_sizes=sizes, max_concurrent_steps=2, **blocks)

    rows = np.split(a, np.cumsum(sizes)[:-1])
    expected = np.concatenate([dot(*pair, np.float16) for pair in zip(rows, b, strict=True)])
    return Case(kernel, [sizes, a, b], expected)


def blackwell_ragged_dot():
    sizes = np.array([37, 0, 350, 125], np.int32)
    a, b = normal((512, 128), (4, 128, 256))
    config = blackwell_ragged.TuningConfig(128, 128, 64, 2, True, 1, blackwell.MatmulDimension.N)
    rows = np.split(a, np.cumsum(sizes)[:-1])
    expected = np.concatenate([dot(*pair, np.float16) for pair in zip(rows, b, strict=True)])
    return Case(partial(blackwell_ragged.ragged_dot_kernel, config=config), [a, b, sizes], expected)


def flash_attention(function=attention.attention, causal=False):
    config = attention.TuningConfig(64, 64, 2, causal=causal)
    inputs = normal((1, 256, 2, 64), (1, 256, 1, 64), (1, 256, 1, 64))
    q, k, v = (jnp.asarray(each, jnp.float32) for each in inputs)
    scores = jnp.einsum("bqhd,bkd->bhqk", q, k[:, :, 0])
    if causal:
        scores = jnp.where(jnp.tri(256, dtype=bool), scores, -jnp.inf)
    expected = jnp.einsum("bhqk,bkd->bqhd", jax.nn.softmax(scores), v[:, :, 0])
    return Case(partial(function, config=config), inputs, np.asarray(expected, np.float16))


CASES = {
    "hopper_matmul": hopper_matmul,
    "hopper_matmul_in_clusters": partial(hopper_matmul, cluster_dimension=hopper.MatmulDimension.M),
    "attention": flash_attention,
    "causal_attention": partial(flash_attention, causal=True),
    "pipelined_attention": partial(flash_attention, attention.attention_with_pipeline_emitter),
    "ragged_dot": ragged_dot,
    "mixed_matmul": mixed_matmul,
    "blackwell_ragged_dot": blackwell_ragged_dot,
    "blackwell_matmul": partial(blackwell_matmul, False),
    "blackwell_matmul_in_pairs": partial(blackwell_matmul, True),
}
