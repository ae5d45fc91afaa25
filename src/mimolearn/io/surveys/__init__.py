"""Surveys of RSS and position, from tables as people save them."""

from .localizers import SurveyLocalizer
from .reading import read_surveys, read_test

__all__ = ["SurveyLocalizer", "read_surveys", "read_test"]
