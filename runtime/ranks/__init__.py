"""Processes that work on one state together, through MPI."""
