"""What chapters use to show results: runs as tables, claims, figure style and stamps."""

from tfpaper.report.chapter import Chapter

__all__ = ["Chapter"]
