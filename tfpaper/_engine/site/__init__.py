"""From notebooks to a site: papermill, then pages, then Jupyter Book."""
