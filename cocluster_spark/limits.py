"""The limits that every method shares."""

# Of one type whose ids are on the driver, such as pages.
MAX_OBJECTS = 2_000_000
# Those objects x K. They travel with each task, and a Spark Connect message holds 128 MiB.
MAX_MODEL_CELLS = 25_000_000
