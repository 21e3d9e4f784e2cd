"""Sphinx settings."""

import so3gpu

project = "so3gpu"
release = so3gpu.__version__
extensions = ["myst_parser", "sphinx.ext.autodoc", "sphinx.ext.napoleon"]
myst_enable_extensions = ["dollarmath"]
myst_heading_anchors = 3
autodoc_member_order = "bysource"
autodoc_mock_imports = ["torch"]
autodoc_typehints = "none"
napoleon_custom_sections = [("Attributes", "params_style")]
exclude_patterns = ["_build"]
html_theme = "furo"
html_title = "so3gpu"
html_show_copyright = False
