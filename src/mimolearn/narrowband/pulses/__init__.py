"""From pulses with their own timing and echoes to one row a symbol and a flat channel.

docs/pulses.md gives the model and the equations.
"""
