"""What an array and a choice of subcarriers cannot resolve, and the flag that would mend it."""

from beamsight.geometry.arrays import CsiLayout

COARSEST_RESOLUTION_M = 100.0
"""Beyond this, a whole street lies in one range bin."""
NEAREST_RANGE_M = 1.0
"""No vehicle comes nearer to the array, so a shorter delay has been normalised away."""


def unresolved(layout: CsiLayout) -> dict[str, str]:
    """A phrase for each of "azimuth", "elevation" and "range" that the CSI does not hold."""
    array, band, limits = layout.array, layout.num_subcarriers, {}
    for name, count in {"azimuth": array.columns, "elevation": array.rows}.items():
        if count == 1:
            limits[name] = f"{name} with a {array.columns}x{array.rows} array (use --array 4x4)"
    if layout.range_resolution_m > COARSEST_RESOLUTION_M:
        span_mhz = (layout.offsets_hz.max() - layout.offsets_hz.min()) / 1e6
        wider = f"0:{band}:{max(band // 32, 1)}"
        limits["range"] = (
            f"range with subcarriers that span {span_mhz:.2g} MHz (use --subcarriers {wider})"
        )
    return limits


def limit_notes(layout: CsiLayout | None) -> list[str]:
    limits = {} if layout is None else unresolved(layout)
    return [f"The CSI cannot resolve {limit}." for limit in limits.values()]
