"""Sphinx settings."""

project = "skrobust"
extensions = ["myst_parser", "numpydoc", "sphinx.ext.autodoc"]
exclude_patterns = ["_build", "tables"]
html_theme = "furo"
myst_heading_anchors = 3
autodoc_typehints = "none"
numpydoc_show_class_members = False
