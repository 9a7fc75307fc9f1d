"""Train a small classifier on Keirin, in one process or several, and save its weights.

    python examples/train_distributed.py weights.pt
    torchrun --standalone --nproc-per-node=2 examples/train_distributed.py weights.pt

Each process takes an equal part of every batch, so both commands give the same weights.
"""

import sys

import torch
import torch.distributed as dist
from torch import nn

BATCH = 32
STEPS = 20


def main(path: str) -> None:
    torch.manual_seed(0)
    network = nn.Sequential(
        nn.Conv2d(1, 16, 3, padding=1),
        nn.GroupNorm(4, 16),
        nn.GELU(),
        nn.AvgPool2d(4),
        nn.Flatten(),
        nn.Linear(256, 2),
    )
    nn.init.zeros_(network[0].bias)
    model = torch.compile(network, backend="keirin")
    rank, processes = 0, 1
    if dist.is_torchelastic_launched():
        dist.init_process_group("gloo")
        model = nn.parallel.DistributedDataParallel(model)
        rank, processes = dist.get_rank(), dist.get_world_size()
    optimiser = torch.optim.SGD(model.parameters(), lr=0.05, momentum=0.9)

    for step in range(STEPS):
        # Is the upper half of a noisy image the brighter one?
        images = torch.randn(BATCH, 1, 16, 16).chunk(processes)[rank]
        labels = (images[:, 0, :8].mean((1, 2)) > images[:, 0, 8:].mean((1, 2))).long()
        optimiser.zero_grad()
        loss = nn.functional.cross_entropy(model(images), labels)
        loss.backward()
        optimiser.step()
        if rank == 0:
            print(f"step {step}: loss {loss.item():.3f}")

    if rank == 0:
        torch.save(network.state_dict(), path)
    if dist.is_initialized():
        dist.destroy_process_group()


if __name__ == "__main__":
    main(sys.argv[1])
