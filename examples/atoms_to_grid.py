"""Put a ragged batch of molecules on a grid as a real density, read it back, and fit positions.

    python examples/atoms_to_grid.py [--steps 60] [--device cuda] [--output atoms.png]

Each atom is a Gaussian cloud that holds its electrons, in a periodic box. Distances are in
ångströms. With L the side of the box and N the cells on a side, the scaling is:

    points      x = 2π·r/L
    the grid    index n lies at r = (n - N//2)·L/N, and a cell has the volume (L/N)³
    modes       mode k is the wave exp(i q·r), with q = 2π·k/L
    density     Σ_k F_k·G_k·exp(i q·r) / L³, where F_k = Σ_j Z_j·exp(-i q·r_j) is a type 1
                and G_k = exp(-|q|²·SIGMA²/2) is the transform of one cloud
"""

import argparse
import math

import torch
from matplotlib.figure import Figure
from torch.nn.utils.rnn import pad_sequence

import ungrid

SIDE, CELLS = 10.0, 32
SHAPE, AXES = (CELLS,) * 3, (-3, -2, -1)
CELL_VOLUME = (SIDE / CELLS) ** 3
# The standard deviation of a cloud. At 1.6 cells, G is down to 3e-6 at the highest mode.
SIGMA = 0.5
# The standard deviation of the error in each coordinate that the fit starts from.
SHAKE = 0.1


def ring(electrons: int, count: int, radius: float, z: float = 0.0) -> list[tuple[float, ...]]:
    angles = [2 * math.pi * i / count for i in range(count)]
    return [(electrons, radius * math.cos(a), radius * math.sin(a), z) for a in angles]


# For each atom: electrons, x, y, z.
MOLECULES = {
    "water": [(8, 0, 0, 0), (1, 0.757, 0.586, 0), (1, -0.757, 0.586, 0)],
    "ammonia": [(7, 0, 0, 0), *ring(1, 3, 0.938, -0.381)],
    "methane": [(6, 0, 0, 0), (1, 0, 0, 1.087), *ring(1, 3, 1.025, -0.362)],
    "benzene": [*ring(6, 6, 1.39), *ring(1, 6, 2.48)],
}


def batch(device: str) -> tuple[torch.Tensor, torch.Tensor, torch.Tensor]:
    """Positions (molecules, atoms, 3), electrons and lengths. Padding is never used: it is NaN."""
    atoms = [torch.tensor(rows, device=device) for rows in MOLECULES.values()]
    padded = pad_sequence(atoms, batch_first=True, padding_value=math.nan)
    return padded[..., 1:], padded[..., 0], torch.tensor(list(map(len, atoms)), device=device)


def radians(positions: torch.Tensor) -> torch.Tensor:
    return 2 * math.pi / SIDE * positions


def to_density(
    positions: torch.Tensor, electrons: torch.Tensor, lengths: torch.Tensor
) -> torch.Tensor:
    """Electrons per Å³ at each node of the grid. Real values take the real path by themselves."""
    modes = ungrid.type1(
        radians(positions), electrons, SHAPE, sign=-1, order="fft", lengths=lengths
    )
    q = 2 * math.pi * torch.fft.fftfreq(CELLS, SIDE / CELLS, device=positions.device)
    cloud = torch.exp(-((q * SIGMA) ** 2) / 2)
    modes = modes * (cloud[:, None, None] * cloud[:, None] * cloud)
    # The inverse FFT divides by N³, and the cell's volume turns that into L³.
    density = torch.fft.irfftn(modes[..., : CELLS // 2 + 1], SHAPE) / CELL_VOLUME
    return torch.fft.fftshift(density, AXES)


def at_atoms(field: torch.Tensor, positions: torch.Tensor, lengths: torch.Tensor) -> torch.Tensor:
    """A real field on the grid, interpolated by its Fourier series. It keeps its units."""
    modes = torch.fft.fftn(torch.fft.ifftshift(field, AXES), dim=AXES) / CELLS**3
    return ungrid.type2(radians(positions), modes, sign=1, real=True, order="fft", lengths=lengths)


def fit(
    target: torch.Tensor,
    start: torch.Tensor,
    electrons: torch.Tensor,
    lengths: torch.Tensor,
    steps: int,
) -> torch.Tensor:
    """Positions whose density matches `target`. The gradient is exactly 0 on the padding."""
    shifts = torch.zeros_like(start, requires_grad=True)
    optimiser = torch.optim.LBFGS([shifts], max_iter=steps, line_search_fn="strong_wolfe")
    # Heavy atoms pull harder. Shorter steps for them even out the curvature.
    reach = 1 / electrons.nan_to_num(1)[..., None]

    def misfit() -> torch.Tensor:
        optimiser.zero_grad()
        density = to_density(start + reach * shifts, electrons, lengths)
        loss = (density - target).square().sum() * CELL_VOLUME
        loss.backward()
        return loss

    optimiser.step(misfit)
    return start + reach * shifts.detach()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--steps", type=int, default=60, help="of the fit")
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--output", default="atoms.png")
    options = parser.parse_args()
    if options.steps < 1:
        parser.error(f"--steps must be at least 1, not {options.steps}")

    positions, electrons, lengths = batch(options.device)
    density = to_density(positions, electrons, lengths)
    totals, sampled = density.sum(AXES) * CELL_VOLUME, at_atoms(density, positions, lengths)
    # If any smooth cloud will do, the window alone needs no FFT. It gives electrons per cell.
    binned = ungrid.spread(radians(positions), electrons, SHAPE, lengths=lengths)
    for i, name in enumerate(MOLECULES):
        print(
            f"{name}: {lengths[i]} atoms, {totals[i]:.4f} electrons ({binned[i].sum():.4f} by "
            f"spread), {sampled[i, 0]:.4f} per cubic angstrom at the first atom"
        )

    noise = torch.randn(positions.shape, generator=torch.Generator().manual_seed(0))
    shaken = positions + SHAKE * noise.to(options.device)
    fitted = fit(density, shaken, electrons, lengths, options.steps)
    for name, guess in (("Shaken", shaken), ("Fitted to the density", fitted)):
        distance = (guess - positions).square().sum(-1).nanmean().sqrt()
        print(f"{name}: atoms are off by {distance:.1e} angstroms, root mean square")

    figure = Figure(figsize=(12, 3.1), layout="constrained")
    edges = [(n - CELLS // 2 - 0.5) * SIDE / CELLS for n in (0, CELLS)]
    panels = figure.subplots(1, len(MOLECULES))
    for axes, name, grid, atoms in zip(panels, MOLECULES, density.cpu(), fitted.cpu(), strict=True):
        axes.imshow(grid.sum(-1).T.numpy(), origin="lower", extent=(*edges, *edges), cmap="magma")
        axes.plot(*atoms[:, :2].T.numpy(), "c+")
        axes.set(title=name, xlabel="x (Å)", ylabel="y (Å)")
    figure.savefig(options.output, dpi=80)
    print(f"Saved {options.output}")


if __name__ == "__main__":
    main()
