"""What is assumed of a site that has not been calibrated."""

from beamsight.calibration import gnss
from beamsight.geometry.arrays import CsiLayout
from beamsight.methods.kalman_settings import KalmanSettings
from beamsight.recording.recording import NOMINAL_STEP_S
from beamsight.sensors.csi import CsiFrontEnd
from beamsight.sensors.csi_limits import unresolved
from beamsight.tracking.codebook import Codebook
from beamsight.tracking.site import CsiRadio, Site
from beamsight.tracking.warning import USUAL_WEIGHTS

CAR_ANTENNA_M = 1.6
"""Above the road."""


def assumed_site(num_beams: int, layout: CsiLayout | None, settings: KalmanSettings) -> Site:
    """For `kalman` with no training."""
    height_m = layout.array_height_m if layout else None
    return Site(
        gnss=gnss.assumed_errors(None, settings.gnss_error95_m, is_checked=layout is not None),
        codebook=Codebook.usual(num_beams) if num_beams > 1 else None,
        csi=assumed_radio(layout) if layout else None,
        antenna_up_m=None if height_m is None else CAR_ANTENNA_M - height_m,
        gives_height=height_m is not None,
        usual_step_s=NOMINAL_STEP_S,
        blockage_weights=USUAL_WEIGHTS if num_beams > 1 else None,
    )


def assumed_radio(layout: CsiLayout) -> CsiRadio:
    """Calibrated antennas and a shared clock, as `geometric` assumes."""
    none = (0.0,) * layout.array.num_antennas
    front_end = CsiFrontEnd(
        layout=layout,
        reference_db=-100.0,  # Levels are clipped far to either side of it, and only compared.
        antenna_gain_db=none,
        antenna_phase_deg=none,
        clock_deviation_m=0.0,
    )
    radio = CsiRadio(front_end=front_end)
    return radio.changed(range_m=None) if "range" in unresolved(layout) else radio
