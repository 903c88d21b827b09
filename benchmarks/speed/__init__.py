"""Sayso beside its peers, in one run and with one client."""
