"""Write a training run as the config of a trainer."""
