"""A real monitor that kills itself with SIGKILL in the middle of its first commit of calls."""

import itertools
import os
import signal
import threading

from toolpulse.monitor import live


def serve_until_step(settings, fatal_step):
    """A step is the moment before each sync, rename, deletion or SQLite commit. Past the last, it stops."""
    steps, commit = itertools.count(), live.Live._commit

    def step():
        if threading.current_thread() is threading.main_thread() and next(steps) == fatal_step:
            os.kill(os.getpid(), signal.SIGKILL)

    def after_a_step(function):
        return lambda *arguments, **options: step() or function(*arguments, **options)

    def commit_in_steps(self):
        if self.monitor.changes.rows.calls:
            for name in ("fsync", "replace", "unlink"):
                setattr(os, name, after_a_step(getattr(os, name)))
            self.monitor.store.db.set_trace_callback(lambda statement: statement == "COMMIT" and step())
            commit(self)
            step()
            os._exit(0)
        commit(self)

    if fatal_step is not None:
        live.Live._commit = commit_in_steps
    live.serve(settings, threading.Event())
