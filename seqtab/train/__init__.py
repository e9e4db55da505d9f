"""The training loop and the program that torchrun starts."""
