"""Lets commands that run only the built-in seeds, or the user's own edits, work on a machine with no sandbox."""

from dataclasses import replace

from triton_mutate.grader.settings import Settings


def sandbox_if_possible(settings: Settings) -> tuple[Settings, str]:
    """The settings to go on with, and what to tell the user if they differ."""
    from triton_mutate.grader.sandbox.confinement import why_unavailable

    if settings.trusted or not (why := why_unavailable()):
        return settings, ""
    notice = f"There is no sandbox on this machine ({why}), so the built-in kernels and your own edits run without one."
    return replace(settings, trusted=True), notice
