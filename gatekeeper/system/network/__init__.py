"""Keeps an experiment from every service that it did not start, and that the user has not called disposable.

On Linux, a `seccomp` filter pauses each system call that names an address. The `supervisor` reads the call, and the
`guard` decides whether it goes on. Landlock's network rules cannot do this: they know ports but not hosts, and older
kernels lack them.
"""
