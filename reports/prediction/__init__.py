"""A timing model of each entrant, fitted from its token times, and what can be estimated with it.

A module uses only those that follow it: models, lead, forecast, estimates, limits, fit, samples, figures, simulator.
"""
