"""The performance model of one replica: its memory, its step time, and loads made of steps."""
