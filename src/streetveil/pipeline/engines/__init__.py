"""What runs the workers: processes on this machine, or Ray."""
