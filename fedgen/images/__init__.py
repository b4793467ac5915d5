"""Private. All that is particular to images. `modality.py` is the way in."""
