"""How many GPUs of each type will be wanted."""
