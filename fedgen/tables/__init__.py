"""Private. All that is particular to tables. `modality.py` is the way in."""
