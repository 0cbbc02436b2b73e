"""The parts of an answer that the jobs build from a submitted form."""
