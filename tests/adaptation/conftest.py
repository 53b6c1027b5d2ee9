import pytest

torch = pytest.importorskip("torch")
nn = torch.nn

CLASSES = 4
SIDE = 8


class ChannelsLastNorm(nn.LayerNorm):
    def forward(self, values):
        return super().forward(values.movedim(1, -1)).movedim(-1, 1)


NORMS = {
    "batch": nn.BatchNorm2d,
    "group": lambda channels: nn.GroupNorm(2, channels),
    "layer": ChannelsLastNorm,
}


def make_frames(count, seed=0):
    """Noisy stripes whose direction and spacing give the class."""
    generator = torch.Generator().manual_seed(seed)
    labels = torch.randint(CLASSES, (count,), generator=generator)
    fine, coarse = (((torch.arange(SIDE) // width) % 2).expand(SIDE, SIDE) for width in (1, 4))
    patterns = torch.stack([fine, fine.T, coarse, coarse.T])[labels, None]
    noise = torch.rand(count, 3, SIDE, SIDE, generator=generator)
    return (patterns * 100 + noise * 155).round() / 255, labels


@pytest.fixture(scope="session")
def frames():
    return make_frames


@pytest.fixture(scope="session")
def classifiers():
    """A tiny trained network for each kind of norm."""
    trained = {}
    images, labels = make_frames(128, seed=100)
    for kind, norm in NORMS.items():
        with torch.random.fork_rng():
            torch.manual_seed(0)
            model = nn.Sequential(
                *(nn.Conv2d(3, 8, 3), norm(8), nn.ReLU(inplace=True)),
                *(nn.Conv2d(8, 8, 3), norm(8), nn.ReLU(inplace=True)),
                *(nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(8, CLASSES)),
            )
        for _ in range(60):
            model.zero_grad()
            nn.functional.cross_entropy(model(images), labels).backward()
            for parameter in model.parameters():
                parameter.data -= 0.01 * parameter.grad.sign()
        trained[kind] = model.eval()
    return trained
