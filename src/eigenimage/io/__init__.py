"""Files of images, and the container for all that we save.

Opening a file reads only its header, and gives a stack that reads pixels on demand. Every output is
written aside and then renamed. Read, in order:

1. `registry.py`: the table of formats, each of which has a module in `formats/`.
2. `reading.py`: from a path to a stack. `listing.py` lists folders, and `options.py` settles axes.
3. `writing.py` and `atomic.py`: the way back.
4. `container.py` and `model.py`: our own files.
"""
