"""What a draw is on any GPU: the commands that put its arrays in the forms that the hardware takes, and one pass."""
