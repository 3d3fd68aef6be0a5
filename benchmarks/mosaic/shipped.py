"""JAX's own Hopper kernels, at sizes and settings from the ranges that JAX tunes them over."""

import dataclasses
from collections.abc import Callable
from functools import partial

import jax
import jax.numpy as jnp
from jax.experimental.pallas.ops.gpu import attention_mgpu as attention
from jax.experimental.pallas.ops.gpu import hopper_matmul_mgpu as hopper
from jax.experimental.pallas.ops.gpu import hopper_mixed_type_matmul_mgpu as mixed
from jax.experimental.pallas.ops.gpu import ragged_dot_mgpu as ragged


@dataclasses.dataclass
class Case:
    function: Callable
    inputs: list[jax.ShapeDtypeStruct]
    flops: float


def halves(*shapes):
    return [jax.ShapeDtypeStruct(shape, jnp.float16) for shape in shapes]


M, N, K = 4096, 8192, 4096
HEADS, LENGTH, DEPTH = 16, 4096, 128
GROUPS = 16


def matmul(**options):
    config = hopper.TuningConfig(128, 128, 64, 4, grid_tile_width=8, **options)
    function = partial(hopper.matmul, c=None, config=config)
    return Case(function, halves((M, K), (K, N)), 2 * M * N * K)


def mixed_matmul():
    config = mixed.TuningConfig(128, 128, 64, 4, grid_tile_width=8)
    inputs = [jax.ShapeDtypeStruct((M, K), jnp.int8), jax.ShapeDtypeStruct((K, N), jnp.bfloat16)]
    function = partial(mixed.mixed_matmul_kernel, out_dtype=jnp.bfloat16, config=config)
    return Case(function, inputs, 2 * M * N * K)


def ragged_dot():
    def function(sizes, a, b):
        blocks = {"block_m": 128, "block_n": 128, "block_k": 64, "grid_block_n": 4}
        return ragged.ragged_dot(a, b, group_sizes=sizes, max_concurrent_steps=4, **blocks)

    sizes = jax.ShapeDtypeStruct((GROUPS,), jnp.int32)
    return Case(function, [sizes, *halves((N, 2048), (GROUPS, 2048, M))], 2 * N * 2048 * M)


def flash_attention(function=attention.attention, causal=False):
    config = attention.TuningConfig(64, 128, 2, causal=causal)
    flops = 4 * 4 * HEADS * LENGTH**2 * DEPTH / (1 + causal)
    return Case(partial(function, config=config), halves(*[(4, LENGTH, HEADS, DEPTH)] * 3), flops)


CASES = {
    "matmul": matmul(),
    "matmul_in_clusters": matmul(cluster_dimension=hopper.MatmulDimension.M),
    "attention": flash_attention(),
    "causal_attention": flash_attention(causal=True),
    "pipelined_attention": flash_attention(attention.attention_with_pipeline_emitter),
    "ragged_dot": ragged_dot(),
    "mixed_matmul": mixed_matmul(),
}
