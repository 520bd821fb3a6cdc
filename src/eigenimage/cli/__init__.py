"""The command line. Modules here import nothing heavy until a command runs.

Read `app.py`, which lists the commands, and then `reading.py` and `output.py`, which all of them
use. Each other file holds the commands of one job.
"""
