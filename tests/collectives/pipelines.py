"""Every schedule of torch.distributed.pipelining gives the results of Gloo, and of no pipeline."""

import torch
import torch.distributed as dist
from torch.distributed import pipelining
from torch.distributed.pipelining.schedules import PipelineScheduleSingle

dist.init_process_group("tilewire")
me, n = dist.get_rank(), dist.get_world_size()
gloo = dist.new_group(backend="gloo")
DEVICE = "cuda" if torch.cuda.is_available() else "cpu"
SCHEDULES = [getattr(pipelining, name) for name in dir(pipelining) if name.startswith("Schedule")]


def train(kind, group, device, is_pipelined=True):
    """Gives this rank's share of the losses and gradients of a second step."""
    is_single = issubclass(kind, PipelineScheduleSingle)
    total = n if is_single else 2 * n
    turns_back = kind.__name__ in ("ScheduleZBVZeroBubble", "ScheduleDualPipeV")
    indices = [me] if is_single else [me, total - 1 - me if turns_back else me + n]
    torch.manual_seed(0)
    layers = [torch.nn.Sequential(torch.nn.Linear(8, 8), torch.nn.Tanh()) for _ in range(total)]
    inputs, targets = torch.randn(2, 8 * n, 8).to(device)
    losses = []
    if is_pipelined:
        place = {"device": torch.device(device), "group": group}
        stages = [
            pipelining.PipelineStage(layers[i].to(device), i, total, **place) for i in indices
        ]
        schedule = kind(stages[0] if is_single else stages, 4 * n, loss_fn=torch.nn.MSELoss())
        last = {"target": targets, "losses": losses} if total - 1 in indices else {}
        for _ in range(2):
            torch.nn.Sequential(*layers).zero_grad()
            schedule.step(*[inputs] * (0 in indices), **last)
    else:
        each = (torch.nn.Sequential(*layers)(inputs) - targets).square().view(4 * n, -1).mean(1)
        each.mean().backward()
        losses = list(each) * (total - 1 in indices)
    return losses + [weights.grad for i in indices for weights in layers[i].parameters()]


assert len(SCHEDULES) >= 7
for kind in SCHEDULES:
    ours = train(kind, None, DEVICE)
    torch.testing.assert_close(ours, train(kind, None, "cpu", False), check_device=False)
    if DEVICE == "cpu":
        torch.testing.assert_close(ours, train(kind, gloo, "cpu"), rtol=0, atol=0)
dist.destroy_process_group()
print(f"rank {me} agrees with Gloo\n", end="")
