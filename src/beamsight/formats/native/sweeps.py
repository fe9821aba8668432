"""Which sweep of `sweep_db.npy` belongs to which row of `rows.csv`, even after edits.

A row names its sweep by a checksum of the powers, which holds however the table or the array is
sorted or cut. Rows without one are matched by their order, as long as nothing speaks against it.
"""

from hashlib import blake2b

import numpy as np
import pandas as pd

from beamsight.formats.native import manifest as spec
from beamsight.formats.native.tables import is_falling
from beamsight.recording.recording import NO_BEAM, best_beams
from beamsight.support.errors import BeamsightError


def sweep_ids(power_db: np.ndarray) -> list[str]:
    """Of (row, beam) sweeps. The letter keeps a spreadsheet from taking one for a number."""
    # NaN has many spellings in bits, and zero has two.
    values = np.where(np.isnan(power_db), np.inf, power_db + 0.0).astype("<f4", order="C")
    return [f"s{blake2b(sweep.tobytes(), digest_size=8).hexdigest()}" for sweep in values]


def sweeps_of_rows(
    rows: pd.DataFrame, power_db: np.ndarray, labels: pd.DataFrame | None, where: str
) -> np.ndarray:
    """(row, beam) in the order of `rows`, or a refusal. `labels` shows how they were saved."""
    if spec.SWEEP_ID in rows:
        named = rows[spec.SWEEP_ID].str.strip().str.lower()
        places = {name: place for place, name in enumerate(sweep_ids(power_db))}
        place = named.map(places).to_numpy(float, na_value=np.nan)
        is_found = ~np.isnan(place)
        if is_found.any() and is_found.sum() == named.count():
            blank = np.full((1, power_db.shape[1]), np.nan)
            return np.concatenate([power_db, blank])[np.where(is_found, place, -1).astype(int)]
        # Powers were changed, so that only the order is left. Those that were not must confirm it.
        if is_found.any() and (
            len(rows) != len(power_db) or (named != sweep_ids(power_db)).to_numpy()[is_found].any()
        ):
            row = rows.index[~is_found & named.notna().to_numpy()][0]
            raise BeamsightError(
                f"{where}: row {row + 1}: its {spec.SWEEP_ID} names no sweep in the sweep_db.npy "
                "beside it; a row cannot move to another part"
            )
    if cause := _against_order(rows, power_db, labels):
        raise BeamsightError(
            f"{where}: {cause}; with no {spec.SWEEP_ID} to match them by, rows and sweeps must be "
            "in the same order, so undo the edit or make it in sweep_db.npy too"
        )
    return power_db


def _against_order(
    rows: pd.DataFrame, power_db: np.ndarray, labels: pd.DataFrame | None
) -> str | None:
    if len(rows) != len(power_db):
        return f"has {len(rows)} rows for {len(power_db)} sweeps"
    if (falling := is_falling(rows)).any():
        return f"row {rows.index[falling][0] + 1}: a drive's frames are not in time order"
    label, strongest = rows["best_beam"].to_numpy(float), best_beams(power_db)
    measured = strongest != NO_BEAM

    def agreeing(order: np.ndarray) -> int:
        """How many labels, if they stood in this order, would be their sweep's strongest beam."""
        offsets = (label[order] - strongest)[measured]
        return max(int((offsets == first).sum()) for first in (0, 1))

    keys = pd.MultiIndex.from_frame(rows[spec.KEY_COLUMNS])
    own, known = np.arange(len(rows)), label[~np.isnan(label)]
    is_exact = agreeing(own) == len(known)
    if not is_exact and len(known) == measured.sum():
        offsets = np.sort(known) - np.sort(strongest[measured])
        if (offsets == 0).all() or (offsets == 1).all():
            return "its best beams are those of the sweeps, but in another order"
    # Rows that have the same best beams can be swapped unseen, so the other traces count too.
    rivals = {"its drives": np.lexsort((rows["frame"], rows["drive"]))}
    if labels is not None:
        saved = keys.get_indexer(pd.MultiIndex.from_frame(labels[spec.KEY_COLUMNS]))
        if len(saved) == len(rows) and (saved >= 0).all():
            # Where both tables stand in one order, that is how they were saved.
            is_same = (saved == own).all()
            rivals = {} if is_same and is_exact else rivals | {"labels.csv": saved}
    for name, order in rivals.items():
        fits = not is_falling(rows.iloc[order]).any() and agreeing(order) >= agreeing(own)
        if fits and not np.array_equal(power_db[order], power_db, equal_nan=True):
            return f"its rows fit the sweeps as well in the order of {name}"
    return None
