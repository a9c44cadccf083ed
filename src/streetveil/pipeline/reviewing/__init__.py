"""What people do with a finished job: look at it, correct it, appeal against it and label it."""
