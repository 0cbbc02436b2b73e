"""A discrete-event simulation of an engine's scheduler."""
