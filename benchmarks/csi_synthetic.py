"""`geometric` on channels with known answers: the Cramér-Rao bound, and a road that wraps.

Usage: python benchmarks/csi_synthetic.py
"""

import numpy as np

from beamsight.geometry.arrays import SPEED_OF_LIGHT_M_S, CsiLayout, PlanarArray
from beamsight.geometry.channel import Paths, csi_from_paths
from beamsight.methods.geometric import Geometric, GeometricSettings
from beamsight.recording.impairments import add_noise
from beamsight.sensors.observations import Observations

ARRAY_HEIGHT_M, ANTENNA_HEIGHT_M, WALL_M = 5.0, 1.6, 24.0


def layout_of(columns=4, rows=4, subcarriers=8):
    """Facing north over a road that runs east to west, with 50 MHz at 60 GHz."""
    return CsiLayout(
        array=PlanarArray(columns=columns, rows=rows, rotation_deg=(0, 0, 90)),
        carrier_hz=60e9,
        bandwidth_hz=50e6,
        num_subcarriers=subcarriers,
        subcarriers=tuple(range(subcarriers)),
        array_height_m=ARRAY_HEIGHT_M,
    )


def observed(csi):
    step_s, step_frames = np.full(len(csi), np.nan), np.zeros(len(csi), int)
    return Observations(step_s=step_s, step_frames=step_frames, csi=csi.astype(np.complex64))


def channel(images_m, strengths, layout):
    """CSI of straight rays to (link, path, 3) points, each scaled by its strength."""
    range_m = np.linalg.norm(images_m, axis=-1)
    delay_s = range_m / SPEED_OF_LIGHT_M_S
    gain = strengths / range_m * np.exp(-2j * np.pi * layout.carrier_hz * delay_s)
    return csi_from_paths(Paths(gain, delay_s, images_m / range_m[..., None]), layout)


def road(count, generator, *, farthest_m=85.0):
    """(link, 3) vehicles in lanes 8 to 18 m in front of the array."""
    north_m = generator.uniform(8, 18, count)
    up_m = np.full(count, ANTENNA_HEIGHT_M - ARRAY_HEIGHT_M)
    east_m = generator.uniform(-1, 1, count) * np.sqrt(farthest_m**2 - north_m**2 - up_m**2)
    return np.column_stack([east_m, north_m, up_m])


def street_channel(position_m, layout, *, direct=1.0):
    """The direct ray, and bounces off asphalt (Fresnel, vertical polarisation) and a wall."""
    below_m = position_m * [1, 1, -1] - [0, 0, 2 * ARRAY_HEIGHT_M]
    behind_m = position_m * [1, -1, 1] + [0, 2 * WALL_M, 0]
    sine = -below_m[:, 2] / np.linalg.norm(below_m, axis=1)
    permittivity = 4.8 - 0.3j
    root = np.sqrt(permittivity - 1 + sine**2)
    asphalt = (permittivity * sine - root) / (permittivity * sine + root)
    strengths = np.column_stack(np.broadcast_arrays(direct, asphalt, -0.3))
    return channel(np.stack([position_m, below_m, behind_m], axis=1), strengths, layout)


def spherical(position_m):
    """(link, 3) azimuth, elevation and range."""
    east_m, north_m, up_m = position_m.T
    level_m = np.hypot(east_m, north_m)
    return np.column_stack(
        [np.arctan2(north_m, east_m), np.arctan2(up_m, level_m), np.hypot(level_m, up_m)]
    )


def ratio_to_bound(snr_db, count, generator):
    """RMS error over the bound's deviation: azimuth, elevation and range, and links not placed."""
    layout = layout_of()
    position_m = road(count, generator, farthest_m=20.0)
    csi = add_noise(channel(position_m[:, None], 1.0, layout), snr_db, generator)
    estimates, _ = Geometric(layout).step(observed(csi), {})
    truth = spherical(position_m)
    # A tone's frequency along an axis of n samples, with N in all: 6 / (SNR N (n^2 - 1)).
    turn, tone = (np.sqrt(6 / (10 ** (snr_db / 10) * 128 * (n * n - 1))) for n in (4, 8))
    azimuth, elevation, _ = truth.T
    leak = np.cos(azimuth) * np.tan(elevation)
    deviation = np.column_stack(
        np.broadcast_arrays(
            turn / np.pi * np.hypot(1, leak) / (np.sin(azimuth) * np.cos(elevation)),
            turn / np.pi / np.cos(elevation),
            tone * layout.wrap_m / (2 * np.pi),
        )
    )
    errors = (spherical(estimates.position_m) - truth) / deviation
    return np.sqrt(np.nanmean(errors**2, axis=0)), int(np.isnan(errors[:, 0]).sum())


def wrapped_road(csi, position_m, settings):
    """Shares of links that are `ok` and that have the right wrap; how many `ok` ones do not."""
    layout = layout_of()
    method = Geometric(layout, settings)
    estimates, _ = method.step(observed(csi), {})
    miss_m = spherical(estimates.position_m)[:, 2] - spherical(position_m)[:, 2]
    wrapped, ok = np.abs(miss_m) > layout.wrap_m / 2, estimates.status == "ok"
    return ok.mean(), 1 - wrapped.mean(), int((ok & wrapped).sum())


def main():
    generator = np.random.default_rng(0)
    print("One path in noise (synthetic), 5,000 links a row: RMS error over the Cramér-Rao bound")
    print("| SNR dB | azimuth | elevation | range | no position |\n|---|---|---|---|---|")
    for snr_db in (0, 5, 10, 20, 30):
        ratios, lost = ratio_to_bound(snr_db, 5000, generator)
        print(f"| {snr_db} | {' | '.join(f'{ratio:.2f}' for ratio in ratios)} | {lost} |")

    print("\nA road out to 85 m (synthetic), 10,000 links a cell: ok / right wrap / wrong and ok")
    print("| channel | SNR dB | defaults | antenna height | and a 90 m limit |")
    print("|---|---|---|---|---|")
    choices = [
        GeometricSettings(),
        GeometricSettings(antenna_height_m=ANTENNA_HEIGHT_M),
        GeometricSettings(antenna_height_m=ANTENNA_HEIGHT_M, max_range_m=90),
    ]
    position_m, layout = road(10_000, generator), layout_of()
    channels = {
        "direct": channel(position_m[:, None], 1.0, layout),
        "direct, road, wall": street_channel(position_m, layout),
        "the same, direct 20 dB down": street_channel(position_m, layout, direct=0.1),
    }
    for name, clean in channels.items():
        for snr_db in (None, 20, 0):
            csi = clean if snr_db is None else add_noise(clean, snr_db, generator)
            scores = (wrapped_road(csi, position_m, settings) for settings in choices)
            cells = " | ".join(f"{ok:.0%} / {right:.0%} / {wrong}" for ok, right, wrong in scores)
            print(f"| {name} | {'no noise' if snr_db is None else snr_db} | {cells} |")


if __name__ == "__main__":
    main()
