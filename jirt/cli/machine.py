"""What the command knows of the machine that it runs on."""

import os
import platform
from contextlib import suppress
from importlib import metadata

import jax
from platformdirs import user_cache_path

from jirt.numerics.devices import everywhere, home
from jirt.present.words import place
from jirt.version import __version__

_LIBRARIES = ("jax", "jaxlib", "numpy", "pandas", "blackjax", "numpyro", "equinox")


def keep_compiled_programs() -> None:
    """Whoever can write to the cache can run code as its user, so the folder is private or else not used."""
    if jax.config.values["jax_compilation_cache_dir"] is None:
        with suppress(OSError):
            folder = user_cache_path("jirt")
            folder.mkdir(mode=0o700, parents=True, exist_ok=True)
            status = folder.stat()
            if not hasattr(os, "getuid") or (status.st_uid == os.getuid() and not status.st_mode & 0o077):
                jax.config.update("jax_compilation_cache_dir", str(folder))
    jax.config.update("jax_persistent_cache_min_compile_time_secs", 0)


def description() -> str:
    facts = {"jirt": __version__, "Python": f"{platform.python_version()} on {platform.platform()}"}
    facts |= {name: metadata.version(name) for name in _LIBRARIES}
    facts |= {"small studies": place(home(), 1), "large studies": place(everywhere(), 1)}
    facts["cache"] = jax.config.values["jax_compilation_cache_dir"] or f"none: {user_cache_path('jirt')} is not private"
    return "\n".join(f"{name:<15}{value}" for name, value in facts.items())
