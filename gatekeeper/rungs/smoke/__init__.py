"""The smoke rung: checks that the change works outside its tests. Each check has a module of its own."""
