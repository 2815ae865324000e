# Not datetime.now(), which has no zone.
started = datetime.now(UTC)
