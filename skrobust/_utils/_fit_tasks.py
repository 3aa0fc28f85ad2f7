"""Reports the tasks of a fit (targets, training runs, epochs) to scikit-learn's callbacks."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from typing import Any

from sklearn import get_config
from sklearn.callback import CallbackContext, ProgressBar
from sklearn.utils.metadata_routing import process_routing


@dataclass
class FitTask:
    """A task of a fit. `contexts` holds its node in each task tree that it is reported to."""

    estimator: Any = None
    contexts: tuple[CallbackContext, ...] = ()
    stop_requested: bool = False  # Whether a callback returned True at the end of the task

    @contextmanager
    def report_subtask(self, name: str, subtask_count: int | None = 0) -> Iterator["FitTask"]:
        """Yield a child task with at most `subtask_count` children. None means no known bound."""
        contexts = [parent.subcontext(name, max_subtasks=subtask_count) for parent in self.contexts]
        for context in contexts:
            context.call_on_fit_task_begin(estimator=self.estimator)
        yield (task := FitTask(self.estimator, tuple(contexts)))
        for context in contexts:
            task.stop_requested |= context.call_on_fit_task_end(estimator=self.estimator)


@contextmanager
def report_fit(
    estimator: Any, X: Any, y: Any, sample_weight: Any, subtask_count: int | None
) -> Iterator[FitTask]:
    """Yield the root task of a fit. The caller must be decorated by `with_callbacks`."""
    callbacks = getattr(estimator, "_skl_callbacks", [])
    if callbacks and get_config()["enable_metadata_routing"]:
        metadata = process_routing(estimator, "fit", sample_weight=sample_weight)["callback"]
    else:
        metadata = estimator._get_manual_callback_params(sample_weight)
    arguments = {"estimator": estimator, "X": X, "y": y}
    root = estimator._init_callback_context(max_subtasks=subtask_count)
    root.call_on_fit_task_begin(**arguments, metadata=metadata["on_fit_task_begin"])
    with ExitStack() as stack:
        contexts = [root]
        if estimator.verbose and not any(isinstance(item, ProgressBar) for item in callbacks):
            contexts.append(stack.enter_context(_show_progress(estimator, subtask_count)))
        yield FitTask(estimator, tuple(contexts))
    root.call_on_fit_task_end(
        **arguments, metadata=metadata["on_fit_task_end"], reconstruction_attributes={}
    )


@contextmanager
def _show_progress(estimator: Any, subtask_count: int | None) -> Iterator[CallbackContext]:
    """Yield the root of a separate task tree, which a `ProgressBar` displays.

    scikit-learn only sets up a `ProgressBar` on the outermost estimator of a tree, so one on
    `estimator` itself would fail inside a pipeline or a search.
    """
    progress_bar = ProgressBar()
    owner = type(estimator)(**estimator.get_params(deep=False)).set_callbacks(progress_bar)
    root = owner._init_callback_context(max_subtasks=subtask_count)
    try:
        yield root.call_on_fit_task_begin(estimator=owner)
        root.call_on_fit_task_end(estimator=owner)
    finally:
        progress_bar.teardown(owner, root)
