"""Positions that cameras record beside their pictures: CAMM, GPMF, NMEA and dashcams' own."""
