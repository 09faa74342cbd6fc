"""A script for test_parallel.py to launch: several_ranks.py FOLDER whole|own|stopped."""

import signal
import sys

import numpy as np

import sfumato as sf
from sfumato import nn

folder, rows = sys.argv[1:]
SIZE = 8


class Network(nn.Module):
    def __init__(self):
        self.convolution = nn.Conv1d(3, 8, 3).requires_grad_(False)
        self.norm = nn.BatchNorm1d(8)
        self.attention = nn.MultiheadAttention(8, 2, dropout=0.2, batch_first=True)
        self.dropout = nn.Dropout(0.2)
        self.head = nn.Linear(8, 4)

    def forward(self, x):
        x = self.norm(self.convolution(x + 0.1 * sf.randn_like(x))).transpose(1, 2)
        return self.head(self.dropout(self.attention(x, x, x, need_weights=False)[0]).mean(1))


def batch(number):
    if (rows, number, sf.distributed.get_rank()) == ("stopped", 2, 1):
        signal.raise_signal(signal.SIGTERM)
    random = np.random.default_rng(number)
    x, labels = random.normal(size=(SIZE, 3, 7)).astype(np.float32), random.integers(4, size=SIZE)
    taken = sf.distributed.rows_of(SIZE) if rows == "own" else range(SIZE)
    return sf.tensor(x[taken]), sf.tensor(labels[taken])


def loss(model, batch):
    x, labels = batch
    counts = labels > 0
    losses = nn.functional.cross_entropy(model(x), labels, reduction="none")
    return (losses * counts).sum() / sf.distributed.mean_over_ranks(counts.float().sum())


sf.manual_seed(sf.distributed.get_rank())
model = Network()
optimizer = sf.optim.SGD(model.parameters(), 0.1, momentum=0.9)
trainer = sf.Trainer(
    model, loss, batch, optimizer, folder=folder, steps=3, gives_own_rows=rows == "own"
)
try:
    trainer.run(on_save=lambda step: print(f"saved {step}"))
except KeyboardInterrupt:
    print(f"stopped {trainer.step}")
