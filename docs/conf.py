"""Sphinx's settings. The sources lie at the root, so that links also work as plain Markdown."""

project = html_title = "eigenimage"
root_doc = "docs/index"
include_patterns = ["README.md", "CHANGELOG.md", "CONTRIBUTING.md", "docs/**"]
extensions = ["myst_parser", "sphinx.ext.autodoc", "sphinx.ext.napoleon"]

myst_heading_anchors = 3
default_role = "py:obj"
autodoc_member_order = "bysource"
autodoc_typehints = "none"
add_module_names = napoleon_google_docstring = napoleon_use_rtype = False
napoleon_custom_sections = [("Attributes", "params_style")]
strip_signature_backslash = True  # which makes Napoleon keep the last underscore of mean_
napoleon_use_param = False
suppress_warnings = ["misc.highlighting_failure"]
html_theme = "furo"
html_show_copyright = False


def setup(app):
    # scikit-learn adds these methods, with links into its own manual.
    app.connect(
        "autodoc-skip-member", lambda _, what, name, *rest: name.endswith("_request") or None
    )
