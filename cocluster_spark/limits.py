"""The limits that every method shares."""

from cocluster_spark.errors import InputError

# Of one type whose ids are on the driver, such as pages.
MAX_OBJECTS = 2_000_000
# Those objects x K. They travel with each task, and a Spark Connect message holds 128 MiB.
MAX_MODEL_CELLS = 25_000_000


def check_cells(tables: dict[str, tuple[int, int]], remedy: str) -> None:
    """Refuse a model that would not fit a task. `tables` gives, by name, a number of objects and their K."""
    cells = {name: size * k for name, (size, k) in tables.items()}
    if sum(cells.values()) > MAX_MODEL_CELLS:
        name = max(cells, key=cells.__getitem__)
        raise InputError(
            f"The model would hold {sum(cells.values()):,} values, past the limit of {MAX_MODEL_CELLS:,}. "
            f"Most are for {name}: {tables[name][0]:,} x K = {tables[name][1]}. {remedy}"
        )
