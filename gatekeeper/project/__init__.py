"""One model of the project's code: its modules, their imports, its product, entry points and dependencies."""
