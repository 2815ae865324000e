"""The calls into Linux that Python has no function for."""

import functools

from gatekeeper.runtime.site.gatekeeper_runtime.confinement import Kernel

kernel = functools.cache(Kernel)
