"""What both families of receivers share: likelihoods, detectors and regressions."""
