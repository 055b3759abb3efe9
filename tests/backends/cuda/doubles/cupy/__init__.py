"""Stands in for the part of CuPy that nkctl calls. test_doubles.py holds it to the real one."""
