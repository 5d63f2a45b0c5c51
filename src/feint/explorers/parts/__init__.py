"""Pieces that several explorers share."""
