import os

from hypothesis import HealthCheck, settings

# Seeded and untimed: a property test must give the same answer on every machine.
settings.register_profile(
    "quick",
    derandomize=True,
    database=None,
    deadline=None,
    max_examples=60,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("quick")
os.environ["NO_COLOR"] = "1"
