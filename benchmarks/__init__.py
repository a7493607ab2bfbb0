"""Timings beside other programs, and checks that are too slow for the tests."""
