"""Tables that judge a frame or a score: AUC, gains, calibration, cut-offs, profiles and scores of columns."""
