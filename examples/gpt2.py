"""Runs GPT-2 under `torch.compile` with Triton kernels on the CPU, and compares it with eager.

It needs `transformers`, and downloads the model from Hugging Face.
"""

import torch
import triton
from transformers import AutoModelForCausalLM, AutoTokenizer

MODEL = "openai-community/gpt2"
PROMPT = "A tile kernel goes in, and code for a processor comes out. The processor then"


@torch.no_grad()
def main() -> None:
    model = AutoModelForCausalLM.from_pretrained(MODEL).eval()
    tokens = AutoTokenizer.from_pretrained(MODEL)(PROMPT, return_tensors="pt").input_ids
    expected = model(tokens, use_cache=False).logits

    compiled = torch.compile(model, options={"cpu_backend": "triton"})
    compiled(tokens, use_cache=False)
    launched: list[str] = []
    triton.knobs.runtime.launch_enter_hook.add(lambda launch: launched.append(launch.get()["name"]))
    logits = compiled(tokens, use_cache=False).logits

    print(f"{len(launched)} launches of {len(set(launched))} Triton kernels")
    print(
        f"logits up to {expected.abs().max():.0f} differ by {(logits - expected).abs().max():.1e}"
    )
    torch.testing.assert_close(logits, expected, rtol=1e-4, atol=1e-4)


if __name__ == "__main__":
    main()
