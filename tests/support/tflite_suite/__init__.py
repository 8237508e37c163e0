"""A case for each TFLite operator, at random shapes and options, with the forms that LiteRT has."""

from . import mathematics, movement, windows
from .common import CASES

__all__ = ["CASES", "mathematics", "movement", "windows"]
