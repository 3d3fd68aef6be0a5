"""Every schedule of torch.distributed.pipelining gives the losses and gradients that Gloo gives."""

import torch
import torch.distributed as dist
from torch.distributed import pipelining
from torch.distributed.pipelining.schedules import PipelineScheduleSingle

dist.init_process_group("tilewire")
me, n = dist.get_rank(), dist.get_world_size()
gloo = dist.new_group(backend="gloo")
DEVICE = "cuda" if torch.cuda.is_available() else "cpu"
SCHEDULES = [getattr(pipelining, name) for name in dir(pipelining) if name.startswith("Schedule")]


def train(kind, group, device):
    is_single = issubclass(kind, PipelineScheduleSingle)
    total = n if is_single else 2 * n
    turns_back = kind.__name__ in ("ScheduleZBVZeroBubble", "ScheduleDualPipeV")
    indices = [me] if is_single else [me, total - 1 - me if turns_back else me + n]
    torch.manual_seed(0)
    layers = [torch.nn.Sequential(torch.nn.Linear(8, 8), torch.nn.Tanh()) for _ in range(total)]
    inputs, targets = torch.randn(2, 8 * n, 8).to(device)
    stages = [
        pipelining.PipelineStage(layers[i].to(device), i, total, torch.device(device), group=group)
        for i in indices
    ]
    schedule = kind(stages[0] if is_single else stages, 4 * n, loss_fn=torch.nn.MSELoss())
    losses = []
    for _ in range(2):
        step_losses = []
        last = {"target": targets, "losses": step_losses} if total - 1 in indices else {}
        schedule.step(*[inputs] * (0 in indices), **last)
        losses += step_losses
    assert len(losses) == 8 * n * (total - 1 in indices)
    return losses + [weights.grad for i in indices for weights in layers[i].parameters()]


assert len(SCHEDULES) >= 7
tolerance = 0 if DEVICE == "cpu" else 1e-4
for kind in SCHEDULES:
    ours, theirs = train(kind, None, DEVICE), train(kind, gloo, "cpu")
    torch.testing.assert_close(ours, theirs, rtol=tolerance, atol=tolerance, check_device=False)
dist.destroy_process_group()
print(f"rank {me} agrees with Gloo\n", end="")
