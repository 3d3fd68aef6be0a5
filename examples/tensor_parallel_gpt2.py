"""Generates text with GPT-2, whose heads, MLP columns and vocabulary are divided among the PEs.

    tilewire run -n 2 examples/tensor_parallel_gpt2.py --compare

It needs `transformers`, and downloads the model from Hugging Face.
"""

import argparse
import statistics
import sys
import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import torch
import torch.distributed as dist
from torch.nn import functional
from transformers import AutoModelForCausalLM, AutoTokenizer

import tilewire
from tilewire import kernels

Tensor = Any


@dataclass
class Collectives:
    all_reduce: Callable[[Tensor], Tensor]
    all_gather: Callable[[Tensor], Tensor]


TILEWIRE = Collectives(kernels.all_reduce, kernels.all_gather)


def start_gloo() -> Collectives:
    dist.init_process_group("gloo")

    def all_reduce(tensor: Tensor) -> Tensor:
        dist.all_reduce(tensor)
        return tensor

    def all_gather(tensor: Tensor) -> Tensor:
        stacked = tensor.new_empty((dist.get_world_size(), *tensor.shape))
        dist.all_gather(list(stacked), tensor)
        return stacked

    return Collectives(all_reduce, all_gather)


def share(tensor: Tensor, axis: int) -> Tensor:
    """This PE's part of an axis."""
    part = tensor.tensor_split(tilewire.n_pes(), axis)[tilewire.my_pe()]
    return part.clone(memory_format=torch.contiguous_format)


class Layer:
    """Each half is a product split by columns and then one split by rows, so it needs one sum."""

    def __init__(self, block: Any, heads: int) -> None:
        attention, mlp = block.attn, block.mlp
        self.norms = block.ln_1, block.ln_2
        by_head = (3, heads, -1)
        self.qkv = share(attention.c_attn.weight.T.unflatten(0, by_head), 1).flatten(0, 2)
        self.qkv_bias = share(attention.c_attn.bias.view(by_head), 1)
        self.mix = share(attention.c_proj.weight.T.unflatten(1, (heads, -1)), 1).flatten(1)
        self.up, self.up_bias = share(mlp.c_fc.weight.T, 0), share(mlp.c_fc.bias, 0)
        self.down = share(mlp.c_proj.weight.T, 1)
        self.biases = attention.c_proj.bias, mlp.c_proj.bias

    def __call__(self, x: Tensor, cache: Tensor, start: int, collectives: Collectives) -> Tensor:
        """`cache` holds keys and values by head and position. `x` is the prompt, or one token."""
        end = start + len(x)
        qkv = functional.linear(self.norms[0](x), self.qkv, self.qkv_bias.ravel())
        qkv = qkv.view(len(x), *self.qkv_bias.shape).permute(1, 2, 0, 3)
        cache[:, :, start:end] = qkv[1:]
        keys, values = cache[:, None, :, :end]
        heads = functional.scaled_dot_product_attention(qkv[:1], keys, values, is_causal=start == 0)
        partial = functional.linear(heads[0].transpose(0, 1).flatten(1), self.mix)
        x = x + collectives.all_reduce(partial) + self.biases[0]

        hidden = functional.linear(self.norms[1](x), self.up, self.up_bias)
        partial = functional.linear(functional.gelu(hidden, approximate="tanh"), self.down)
        return x + collectives.all_reduce(partial) + self.biases[1]


class ShardedGpt2:
    def __init__(self, model: Any) -> None:
        body = model.transformer
        self.layers = [Layer(block, model.config.n_head) for block in body.h]
        self.embedding, self.positions, self.norm = body.wte.weight, body.wpe.weight, body.ln_f
        self.vocabulary = share(self.embedding, 0)
        self.first_token = int(share(torch.arange(len(self.embedding)), 0)[0])

    def generate(self, prompt: list[int], count: int, collectives: Collectives) -> list[int]:
        _, heads, width = self.layers[0].qkv_bias.shape
        caches = self.embedding.new_empty((len(self.layers), 2, heads, len(prompt) + count, width))
        tokens, start = list(prompt), 0
        for _ in range(count):
            x = self.embedding[tokens[start:]] + self.positions[start : len(tokens)]
            for layer, cache in zip(self.layers, caches, strict=True):
                x = layer(x, cache, start, collectives)
            # Each PE offers its best token, and so the logits need not travel.
            score, index = functional.linear(self.norm(x[-1]), self.vocabulary).max(0)
            offers = collectives.all_gather(torch.stack([score, index + self.first_token]))
            start = len(tokens)
            tokens.append(int(offers[offers[:, 0].argmax(), 1]))
        return tokens[len(prompt) :]


def compare(sharded: ShardedGpt2, prompt: list[int], tokens: list[int], rounds: int) -> None:
    contenders = {"Tilewire": TILEWIRE, "Gloo": start_gloo()}
    times: dict[str, list[float]] = {name: [] for name in contenders}
    for _ in range(rounds):
        for name, collectives in contenders.items():
            tilewire.barrier_all()
            start = time.perf_counter()
            again = sharded.generate(prompt, len(tokens), collectives)
            times[name].append((time.perf_counter() - start) / len(tokens))
            if again != tokens:
                sys.exit(f"{name} gave other tokens")
    dist.destroy_process_group()
    if tilewire.my_pe() == 0:
        ours, gloo = (statistics.median(each) * 1e3 for each in times.values())
        print(f"A token takes {ours:.1f} ms, and {gloo:.1f} ms with Gloo: {gloo / ours:.2f} times")


@torch.no_grad()
def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--model", default="openai-community/gpt2", help="a name, or a folder")
    parser.add_argument("--prompt", default="The best way to add up numbers on many computers is")
    parser.add_argument("--tokens", type=int, default=32, help="how many to generate")
    parser.add_argument("--verify", action="store_true", help="check them against transformers")
    parser.add_argument("--compare", action="store_true", help="time the same model on Gloo too")
    arguments = parser.parse_args()

    tilewire.init()
    device = "cuda" if tilewire.current_gpu() else "cpu"
    tokenizer = AutoTokenizer.from_pretrained(arguments.model)
    model = AutoModelForCausalLM.from_pretrained(arguments.model).eval().to(device)
    prompt = tokenizer.encode(arguments.prompt)
    if not prompt or not 0 < arguments.tokens <= model.config.n_positions - len(prompt):
        parser.error(
            f"it needs a prompt and a token, and at most {model.config.n_positions} in all"
        )
    if tilewire.n_pes() > model.config.n_head:
        parser.error(f"the model has only {model.config.n_head} heads to divide")

    sharded = ShardedGpt2(model)
    tokens = sharded.generate(prompt, arguments.tokens, TILEWIRE)
    if arguments.compare:
        compare(sharded, prompt, tokens, rounds=5)
    if tilewire.my_pe() != 0:
        return
    print(tokenizer.decode(prompt + tokens))
    if arguments.verify:
        given = torch.tensor([prompt], device=device)
        options = {"max_new_tokens": len(tokens), "do_sample": False, "eos_token_id": None}
        expected = model.generate(given, attention_mask=torch.ones_like(given), **options)
        if expected[0, len(prompt) :].tolist() != tokens:
            sys.exit(f"transformers gives {tokenizer.decode(expected[0])!r}")
        print(f"All {len(tokens)} tokens are those that transformers gives")


if __name__ == "__main__":
    main()
