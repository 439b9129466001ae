"""Judges a run from the objects and the suite's own records. It shares no code with tagwake, and never reads the stamp.

    the watch's events -> states (states.py), kept with all that the suite did (record.py)
    each workload's states -> writes, with their author and their past (writes.py)
    each write -> patches.py, gates.py, going_back.py
    all writes and the outcomes -> history.py
    the last states, once faults have stopped -> rest.py

Only the order of writes and times that can only flatter tagwake are used, so a slow machine causes no violation.
"""
