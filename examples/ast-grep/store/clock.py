from datetime import UTC, datetime


def stamp() -> str:
    return datetime.now(UTC).isoformat()
