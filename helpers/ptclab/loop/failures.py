"""Say why a request failed, and what to do about it."""

from .trace import Run

USE_THE_LOCAL_RUNTIME = (
    "To run programs on this machine, set PTCLAB_RUNTIME=local and use connect(). "
    'To do without programs, pass mode="parallel".'
)


def advice_on_programs(run: Run) -> str:
    """Some endpoints accept the entry that switches programs on, and then ignore it."""
    known_to_run_programs = run.simulated or run.local_runtime or run.programs
    by_the_model = all(call.origin == "direct" for call in run.calls)
    if run.mode != "programmatic" or known_to_run_programs or not by_the_model:
        return ""
    return (
        " The model has written no program, so this endpoint may be ignoring the "
        f"programmatic_tool_calling entry. {USE_THE_LOCAL_RUNTIME}"
    )
