"""ExquisiteNetV1 from stock layers: the yardstick for the tuned one's speed and its outputs."""

from torch import Tensor, nn

WIDTHS = (12, 50, 100, 200, 350)


class Branch(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.convolutions = nn.Sequential(
            nn.Conv2d(width, width, 1, bias=False),
            nn.BatchNorm2d(width),
            nn.ReLU(),
            nn.Conv2d(width, width, 3, padding=1, groups=width),
            nn.Hardswish(),
        )
        self.gate = nn.Sequential(
            nn.AdaptiveAvgPool2d(1),
            nn.Flatten(),
            nn.Linear(width, width // 3, bias=False),
            nn.ReLU(),
            nn.Linear(width // 3, width, bias=False),
            nn.Sigmoid(),
        )

    def forward(self, maps: Tensor) -> Tensor:
        maps = self.convolutions(maps)
        return maps * self.gate(maps)[:, :, None, None]


class Stage(nn.Module):
    def __init__(self, inputs: int, width: int) -> None:
        super().__init__()
        self.widen = nn.Sequential(
            nn.MaxPool2d(2, ceil_mode=True),
            nn.Conv2d(inputs, width, 1, bias=False),
            nn.BatchNorm2d(width),
        )
        self.first, self.second = Branch(width), Branch(width)

    def forward(self, maps: Tensor) -> Tensor:
        maps = self.widen(maps)
        return self.second(self.first(maps) + maps) + maps


def plain_exquisitenet(channels: int = 1, classes: int = 10) -> nn.Sequential:
    """Takes (N, C, H, W) in [-1, 1]."""
    return nn.Sequential(
        *map(Stage, (channels, *WIDTHS), WIDTHS),
        nn.Conv2d(WIDTHS[-1], 640, 1),
        nn.Hardswish(),
        nn.AdaptiveAvgPool2d(1),
        nn.Flatten(),
        nn.Dropout(0.2),
        nn.Linear(640, classes),
    )
