"""Private. The functions that `fedgen` exports.

They import torch and Flower when called, so that the command line answers at once.
"""
