"""Recorded runs: specs, records, the store and execution. Nothing here knows either paper."""
