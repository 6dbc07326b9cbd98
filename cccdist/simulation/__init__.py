"""Simulated atlases with known signals, and the demo that runs on one."""
