"""The modules beside the chapters: `book/pca/supervised.py` is `tfpaper.book.pca.supervised`."""

from tfpaper import locations

__path__ = locations.modules()
