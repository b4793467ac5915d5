"""Strategies that ship as plug-ins. They use only the public API, and yield their names."""
