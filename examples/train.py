"""Trains a small transformer on random tokens. Its kernels are short, so launches set its pace.

    warpglass record -- python train.py
"""

import sys

import torch
from torch import nn
from torch.cuda import nvtx

VOCABULARY, WIDTH = 1024, 256


class Trainer:
    def __init__(self) -> None:
        torch.manual_seed(0)
        layer = nn.TransformerEncoderLayer(WIDTH, nhead=4, dim_feedforward=4 * WIDTH, batch_first=True)
        self.model = nn.Sequential(
            nn.Embedding(VOCABULARY, WIDTH), nn.TransformerEncoder(layer, num_layers=6), nn.Linear(WIDTH, VOCABULARY)
        ).cuda()
        self.optimizer = torch.optim.AdamW(self.model.parameters(), lr=1e-3)
        self.tokens = torch.randint(VOCABULARY, (8, 64), device="cuda")

    def update(self) -> torch.Tensor:
        with nvtx.range("forward"):
            loss = nn.functional.cross_entropy(self.model(self.tokens).flatten(0, 1), self.tokens.flatten())
        with nvtx.range("backward"):
            loss.backward()
        with nvtx.range("optimizer"):
            self.optimizer.step()
            self.optimizer.zero_grad()
        return loss

    def step(self) -> torch.Tensor:
        with nvtx.range("step"):
            return self.update()


def main(steps: int) -> None:
    trainer = Trainer()
    losses = [trainer.step().item() for _ in range(steps)]
    print(f"{steps} steps, loss {losses[0]:.3f} to {losses[-1]:.3f}")


if __name__ == "__main__":
    main(int(sys.argv[1]) if len(sys.argv) > 1 else 100)
