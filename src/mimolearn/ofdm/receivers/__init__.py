"""Receivers for one OFDM frame.

Arrays on the users' side have shape (K, S, U), for K users, S symbols and U used subcarriers.
Those on the antennas' side have shape (U, S, N), or (F, S, N) over a whole FFT.
"""
