"""The parts of `Localizer`: its candidates, their validation, and the blend."""
