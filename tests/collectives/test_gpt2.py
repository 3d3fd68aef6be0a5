"""The tensor-parallel example, which downloads its model."""

import pytest

from job_runner import ROOT, finish, start_job


@pytest.mark.parametrize(
    ("n_pes", "tokens"), [(2, 12), pytest.param(4, 64, marks=pytest.mark.long)]
)
def test_the_tokens_are_those_of_transformers(n_pes, tokens):
    hub = pytest.importorskip("huggingface_hub")
    try:
        hub.hf_hub_download("openai-community/gpt2", "model.safetensors")
    except OSError as error:
        pytest.skip(f"the model cannot be downloaded: {error}")
    example = ROOT / "examples" / "tensor_parallel_gpt2.py"
    job = finish(start_job(n_pes, example, "--verify", "--tokens", tokens), 900)
    assert f"All {tokens} tokens are those that transformers gives" in job.stdout, job.stderr
