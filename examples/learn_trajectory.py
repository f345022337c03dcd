"""Learn where to sample: bend the spokes of a radial scan until its images come out better.

    python examples/learn_trajectory.py [--steps 1000] [--device cuda] [--output trajectory.png]

Each step scans one random phantom, reconstructs it by a density-weighted adjoint and one
refinement, and moves the points down the gradient of the error. That gradient passes through both
transforms, spread and interp. The printed error is that on phantoms which the training never sees.
"""

import argparse
import hashlib
import math

import torch
from matplotlib.figure import Figure

import ungrid

# Each spoke bends by a sum of this many cosines, so that it stays a smooth curve.
HARMONICS = 12
# In radians, times the image size: a twentieth of a cell. Steps of half a cell raise the error.
LEARNING_RATE = 0.32
TRAINING_IMAGES, TEST_IMAGES = 64, 4
# The density needs only a narrow window.
DENSITY_TOL = 1e-2
# How far from the centre of k-space the picture shows the spokes.
SHOWN_CELLS = 24


def phantoms(count: int, size: int, generator: torch.Generator) -> torch.Tensor:
    """Images (count, size, size) of a head with random ellipses in it."""
    axis = (torch.arange(size) - size // 2) / size
    pixels = torch.complex(*torch.meshgrid(axis, axis, indexing="ij"))

    def ellipse(centre: complex, a: float, b: float, angle: float) -> torch.Tensor:
        turned = (pixels - centre) * complex(math.cos(angle), math.sin(angle))
        radius = torch.hypot(turned.real / a, turned.imag / b)
        return ((1 - radius) * min(a, b) * size).clamp(0, 1)  # an edge of about one pixel

    images = torch.zeros(count, size, size)
    for image, (head, *organs) in zip(
        images, torch.rand(count, 9, 6, generator=generator).tolist(), strict=True
    ):
        a, b, angle = 0.38 + 0.07 * head[0], 0.3 + 0.07 * head[1], head[2] - 0.5
        image += ellipse(0, a, b, angle) - 0.6 * ellipse(0, a - 0.03, b - 0.03, angle)
        for y, x, a, b, angle, shade in organs:
            centre = 0.3 * complex(y - 0.5, x - 0.5)
            image += 0.6 * (shade - 0.4) * ellipse(centre, 0.02 + a / 9, 0.02 + b / 16, 3 * angle)
    return images


class Trajectory(torch.nn.Module):
    """Radial spokes, each with a learned bend. Calling it gives the points (spokes, samples, 2)."""

    def __init__(self, spokes: int, samples: int) -> None:
        super().__init__()
        along = torch.arange(samples) / samples
        straight = ungrid.trajectories.radial(spokes, samples).reshape(spokes, samples, 2)
        orders = torch.arange(HARMONICS)
        self.register_buffer("straight", torch.from_numpy(straight).float())
        self.register_buffer("basis", torch.cos(math.pi * along[:, None] * orders) / (1 + orders))
        self.bends = torch.nn.Parameter(torch.zeros(spokes, HARMONICS, 2))

    def forward(self) -> torch.Tensor:
        return self.straight + self.basis @ self.bends


def scan_and_reconstruct(points: torch.Tensor, images: torch.Tensor) -> torch.Tensor:
    points, shape = points.reshape(-1, 2), images.shape[-2:]
    counts = ungrid.spread(points, points.new_ones(len(points)), shape, tol=DENSITY_TOL)
    density = ungrid.interp(points, counts, tol=DENSITY_TOL)
    # Crowded points share their cell of the spectrum, and a lone point stands for one cell.
    weights = torch.rsqrt(1 + density**2)
    plan = ungrid.Plan(points, shape, norm="ortho")
    values = plan.forward(images)
    estimate = plan.adjoint(weights * values).real
    # One step of steepest descent takes out most of the bias that these rough weights leave.
    descent = plan.adjoint(weights * (values - plan.forward(estimate))).real
    curvature = (weights * plan.forward(descent).abs().square()).sum(dim=-1)
    return estimate + (descent.square().sum(dim=(-2, -1)) / curvature)[..., None, None] * descent


def relative_error(points: torch.Tensor, images: torch.Tensor) -> torch.Tensor:
    return (scan_and_reconstruct(points, images) - images).norm() / images.norm()


def train(
    trajectory: Trajectory, training: torch.Tensor, test: torch.Tensor, steps: int
) -> dict[int, float]:
    """Returns the error on the test images, by step."""
    errors = {}
    optimiser = torch.optim.Adam(trajectory.parameters(), lr=LEARNING_RATE / test.shape[-1])
    schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimiser, steps)
    for step in range(steps + 1):
        if step % max(steps // 20, 1) == 0 or step == steps:
            with torch.no_grad():
                errors[step] = relative_error(trajectory(), test).item()
            print(f"step {step:5}: error {errors[step]:.2%}", flush=True)
        if step < steps:
            optimiser.zero_grad()
            relative_error(trajectory(), training[step % len(training)]).backward()
            optimiser.step()
            schedule.step()
    return errors


def draw(
    trajectories: dict[str, torch.Tensor], errors: dict[int, float], image: torch.Tensor, path: str
) -> None:
    figure = Figure(figsize=(12, 3.2), layout="constrained")
    curve, spokes, *panels = figure.subplots(1, 4)
    curve.plot(errors.keys(), errors.values())
    curve.set(title="Relative error", xlabel="step", ylim=(0, None))
    # The spokes bend most near the centre.
    reach = 2 * math.pi * SHOWN_CELLS / len(image)
    spokes.set(title="Spokes, learned in colour", xlabel="radians", aspect="equal")
    spokes.set(xlim=(-reach, reach), ylim=(reach, -reach))
    for axes, (name, points), colour in zip(
        panels, trajectories.items(), ("0.8", None), strict=True
    ):
        spokes.plot(*points.cpu().numpy().T[::-1], color=colour, linewidth=0.7)
        axes.imshow(scan_and_reconstruct(points, image).cpu().numpy(), cmap="gray", vmin=0, vmax=1)
        axes.set_title(f"{name}: error {relative_error(points, image):.1%}")
        axes.set_axis_off()
    figure.savefig(path, dpi=80, bbox_inches="tight")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--steps", type=int, default=1000)
    parser.add_argument("--size", type=int, default=320, help="pixels on a side")
    parser.add_argument("--spokes", type=int, default=32)
    parser.add_argument("--samples", type=int, default=512, help="points on a spoke")
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--output", default="trajectory.png")
    options = parser.parse_args()
    for name, least in {"steps": 1, "size": 16, "spokes": 1, "samples": 1}.items():
        if getattr(options, name) < least:
            parser.error(f"--{name} must be at least {least}, not {getattr(options, name)}")

    images = phantoms(TRAINING_IMAGES + TEST_IMAGES, options.size, torch.Generator().manual_seed(0))
    training, test = images.to(options.device).split([TRAINING_IMAGES, TEST_IMAGES])
    trajectory = Trajectory(options.spokes, options.samples).to(options.device)
    errors = train(trajectory, training, test, options.steps)

    learned = trajectory().detach()
    print(f"SHA-256 of the points: {hashlib.sha256(learned.cpu().numpy().tobytes()).hexdigest()}")
    draw({"Radial": trajectory.straight, "Learned": learned}, errors, test[0], options.output)
    print(f"Saved {options.output}")


if __name__ == "__main__":
    main()
