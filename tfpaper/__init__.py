"""The library behind the tfpaper book: models, data, metrics and recorded runs."""

__version__ = "0.1.0"
