"""The parts of run_miniengine.py."""
