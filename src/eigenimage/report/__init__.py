"""Pictures, and the HTML page. Nothing here measures or decides.

`pictures.py` has the drawing that all share. Each other file draws for one command, but for
`curves.py` and `movie.py`, which are parts of `comparison.py` and `model.py`.
"""
