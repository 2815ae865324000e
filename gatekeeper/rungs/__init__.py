"""One module a rung, each with `run(context) -> RungResult`."""
