"""Train and measure in several processes, with copies of the weights or with shards.

torchrun --standalone --nproc-per-node 2 examples/processes.py [--fsdp]
"""

import argparse
import os

import torch
import torch.distributed as dist
from sklearn.datasets import load_digits
from torch import nn
from torch.distributed.fsdp import fully_shard

import effsharp

parser = argparse.ArgumentParser()
parser.add_argument("--fsdp", action="store_true", help="shard the weights with FSDP2")
is_sharded = parser.parse_args().fsdp

device = torch.device("cpu")
if torch.cuda.is_available():
    torch.cuda.set_device(device := torch.device("cuda", int(os.environ["LOCAL_RANK"])))
dist.init_process_group(dist.get_default_backend_for_device(device))
rank, ranks = dist.get_rank(), dist.get_world_size()

images, labels = (torch.tensor(part[rank::ranks]) for part in load_digits(return_X_y=True))
x, y = images.float().div(16).to(device), labels.to(device)
torch.manual_seed(0)
model = nn.Sequential(nn.Linear(64, 64), nn.ReLU(), nn.Linear(64, 10)).to(device)
model = fully_shard(model) if is_sharded else nn.parallel.DistributedDataParallel(model)
loss_fn, optimizer = nn.CrossEntropyLoss(), torch.optim.AdamW(model.parameters(), lr=3e-3)

# Every rank makes the same calls, with its own data.
probe, world = (x[:200], y[:200]), dist.group.WORLD
monitor = effsharp.Monitor(model, loss_fn, probe, optimizer, every=30, group=world)
for rows in torch.randint(len(x), (31, 16)):
    optimizer.zero_grad()
    loss_fn(model(x[rows]), y[rows]).backward()
    optimizer.step()
sharpness = effsharp.sharpness(model, loss_fn, (x, y), group=world)

if rank == 0:
    print(monitor.to_frame()[["step", "loss", "state", "lr", "max_stable_lr", "margin"]])
    print(sharpness)
dist.destroy_process_group()
