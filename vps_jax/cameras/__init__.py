"""Several cameras: their calibration, the ids that they share, and panoramas."""
