"""Train one classifier in several processes with DistributedDataParallel (chapter 10).

    torchrun --nproc-per-node=2 --master-addr=127.0.0.1 train_ddp.py

Each process takes a GPU of its own if there are enough, and otherwise all use the CPU.
The task is generated, so nothing is downloaded: which of the ids 1 to 4 is hidden in the row?
"""

import argparse
import os
from pathlib import Path

import torch
import torch.distributed as dist
import torch.nn.functional as F
from safetensors.torch import save_file
from torch.nn.parallel import DistributedDataParallel
from torch.utils.data import DataLoader, DistributedSampler, TensorDataset

import tfm_helpers as tfm


def make_data(rows: int = 1024, length: int = 12) -> TensorDataset:
    generator = torch.Generator().manual_seed(0)  # every process must make the same rows
    ids = torch.randint(5, 50, (rows, length), generator=generator)
    classes = torch.randint(4, (rows,), generator=generator)
    ids[torch.arange(rows), torch.randint(length, (rows,), generator=generator)] = classes + 1
    return TensorDataset(ids, classes)


def train(device: torch.device, epochs: int) -> torch.nn.Module:
    rank = dist.get_rank()  # this process's number, from 0
    torch.manual_seed(rank)  # each has its own dropout
    model = tfm.TransformerClassifier(50, 32, 2, 1, 64).to(device)
    wrapped = DistributedDataParallel(model)  # copies the weights of rank 0 to the others
    optimiser = torch.optim.AdamW(wrapped.parameters(), lr=3e-3)
    data = make_data()
    sampler: DistributedSampler = DistributedSampler(data)  # deals each rank its own rows
    batches = DataLoader(data, batch_size=16, sampler=sampler)
    for epoch in range(1, epochs + 1):
        sampler.set_epoch(epoch)  # without this, every epoch has the same order
        total = 0.0
        for ids, classes in batches:
            loss = F.cross_entropy(wrapped(ids.to(device)), classes.to(device))
            optimiser.zero_grad()
            loss.backward()  # also averages the gradients over all ranks
            optimiser.step()
            total += loss.item()
        # The line and its end go out in one piece, so that the ranks' lines do not mix.
        print(f"rank {rank}, epoch {epoch}: loss {total / len(batches):.4f}\n", end="", flush=True)
    return model


def main() -> None:
    parser = argparse.ArgumentParser(description="Train one classifier in several processes.")
    parser.add_argument("--epochs", type=int, default=4)
    parser.add_argument("--save", type=Path, help="a folder for each rank's final weights")
    args = parser.parse_args()
    if "LOCAL_RANK" not in os.environ:
        parser.error("start it with: torchrun --nproc-per-node=2 train_ddp.py")

    device = torch.device("cpu")
    enough_gpus = torch.cuda.device_count() >= int(os.environ["LOCAL_WORLD_SIZE"])
    if tfm.pick_device().type == "cuda" and enough_gpus:
        device = torch.device("cuda", int(os.environ["LOCAL_RANK"]))
        torch.cuda.set_device(device)
    dist.init_process_group(
        "nccl" if device.type == "cuda" and dist.is_nccl_available() else "gloo"
    )
    try:
        model = train(device, args.epochs)
        if args.save:  # the files are equal, so a real run saves on rank 0 only
            args.save.mkdir(parents=True, exist_ok=True)
            save_file(model.state_dict(), args.save / f"rank{dist.get_rank()}.safetensors")
    finally:
        dist.destroy_process_group()


if __name__ == "__main__":
    main()
