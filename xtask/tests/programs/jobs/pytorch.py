"""pytorch.py JOB…: runs each of these functions."""
import sys

import torch


def archs():
    print(torch._C._cuda_getArchFlags())


def add():
    torch.ones(8, device="cuda") + 1


def train():
    model = torch.nn.Sequential(torch.nn.Linear(16, 32), torch.nn.ReLU(), torch.nn.Linear(32, 4)).cuda()
    optimiser = torch.optim.SGD(model.parameters(), 0.1)
    labels = torch.zeros(8, dtype=torch.long).cuda()
    torch.nn.functional.cross_entropy(model(torch.randn(8, 16).cuda()), labels).backward()
    optimiser.step()


def gpt2():
    from transformers import GPT2Config, GPT2LMHeadModel

    GPT2LMHeadModel(GPT2Config(n_layer=2, vocab_size=1000)).cuda().eval()(torch.tensor([[1, 2, 3]]).cuda())


def compile_at_run_time():
    torch.special.i0(torch.ones(8, device="cuda"))


def convolve():
    torch.nn.Conv2d(3, 4, 3).cuda()(torch.randn(1, 3, 8, 8).cuda())


def wait_for_a_result():
    count = torch.zeros(1, device="cuda")
    while count.item() != 3:
        count += 1


for job in sys.argv[1:]:
    globals()[job]()
