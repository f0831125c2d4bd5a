"""Explore a maze of noisy 44 × 44 pictures through a frozen torch module. It needs torch."""

import torch

import pcid_fast as pf


class Encoder(torch.nn.Module):
    """A pretrained network would go here. Batches come in the environment's own shape."""

    def __init__(self):
        super().__init__()
        self.patches = torch.nn.Conv2d(3, 3, kernel_size=4, stride=4)
        torch.nn.init.constant_(self.patches.weight, 0)
        for channel in range(3):
            torch.nn.init.constant_(self.patches.weight[channel, channel], 1 / 16)

    def forward(self, pictures):
        return self.patches(pictures.permute(0, 3, 1, 2)).flatten(1)


encoder = Encoder().eval()
env = pf.envs.visual_maze(horizon=30, noise=0.4, distractors=2, tile=4)
pf.AdaptivePCID(seed=0, encoder=encoder).fit(env).save("encoded.npz")

model = pf.load("encoded.npz", encoder=encoder)  # A file does not hold its encoder.
print(model, model.verdict, sep="\n")
