"""Fitting and running one method, or all of them beside the baselines."""

from dataclasses import dataclass, replace

import numpy as np

from .. import catalogue
from ..io.surveys.localizers import SurveyLocalizer
from ..io.surveys.locations import Locations
from ..io.surveys.survey import Survey
from ..positioning.baselines import baselines
from .progress import Progress, part


@dataclass(frozen=True)
class Plan:
    """What to run."""

    method: str
    seed: int
    follow: bool
    causal: bool
    compare: bool

    def fit(self, training: Survey, progress: Progress) -> SurveyLocalizer:
        return SurveyLocalizer.fit(
            training, self.method, seed=self.seed, follow=self.follow, progress=progress
        )

    def answers(self, localizer: SurveyLocalizer, testing: Survey) -> list[Locations]:
        """The answer asked for. After a followed one come the same model's other answers."""
        found = [localizer.locate(testing, follow=self.follow, causal=self.causal)]
        if found[0].followed:
            if self.compare:
                found.append(localizer.locate(testing, causal=not self.causal))
            found.append(localizer.locate(testing, follow=False))
        return found

    def rivals(self, training: Survey, testing: Survey, progress: Progress) -> list[Locations]:
        """The answers of our other methods, then of the baselines, each scan by itself."""
        assert training.positions is not None
        others = [each for each in catalogue.LOCALIZERS if each.name != self.method]
        found = []
        for number, other in enumerate(others):
            step = part(progress, number, len(others) + 1)
            pair = [training, testing]
            if not hasattr(other.cls, "predict_floor"):
                pair = list(map(_without_floors, pair))
            localizer = SurveyLocalizer.fit(pair[0], other.name, seed=self.seed, progress=step)
            found.append(localizer.locate(pair[1]))
        step = part(progress, len(others), len(others) + 1)
        plain = baselines(
            training.rss, training.positions, testing.rss, seed=self.seed, progress=step
        )
        heard = testing.hears(training.heard_antennas)
        return found + [
            Locations(name, testing, np.where(heard[:, None], estimates, np.nan))
            for name, estimates in plain.items()
        ]


def _without_floors(survey: Survey) -> Survey:
    layout = replace(survey.layout, floor_name="", building_name="")
    return replace(survey, floors=None, buildings=None, layout=layout)
