from dataclasses import replace

import numpy as np

from beamsight.recording.lazy import LazyColumn
from beamsight.sensors.observations import observe_rows
from beamsight.sensors.published import ImageFrontEnd


def test_a_scene_is_encoded_once_and_again_for_other_settings(small_street):
    reads = []

    def read(key):
        reads.append(key)
        return small_street.camera.read(key)

    drive = small_street.select(small_street.drive == 1)
    drive = replace(drive, camera=LazyColumn(drive.camera.keys, read)).with_caches()
    seen = observe_rows(drive, np.arange(len(drive)), ["camera"])
    first, again, larger = (ImageFrontEnd(size_px=n).features(seen) for n in (32, 32, 48))
    assert len(reads) == 2 * len(np.unique(drive.frame))
    np.testing.assert_array_equal(first, again)
    assert larger.shape[1:] == (48, 48, 3)
