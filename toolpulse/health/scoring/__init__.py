"""Turns the counts into scores, fixes and conditions."""
