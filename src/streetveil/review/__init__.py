"""What people do with a finished job: queue it, edit it, and appeal against it."""
