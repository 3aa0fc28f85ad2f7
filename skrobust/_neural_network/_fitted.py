"""The skorch net that a fitted estimator shows as `net_`."""

from typing import Any, NoReturn

import numpy as np
from skorch import NeuralNetRegressor
from skorch.exceptions import SkorchTrainingImpossibleError
from skorch.history import History
from torch import Tensor

from skrobust._neural_network._loop import FastNet
from skrobust._neural_network._network import Network
from skrobust._neural_network._optimizer import Soap
from skrobust._neural_network._pickling import PicklableNet
from skrobust._utils._persistence import State

_SETTINGS = ("lr", "max_epochs", "batch_size")
_PREDICTION_BATCH = 256


class FittedNet(NeuralNetRegressor, PicklableNet):
    """Predicts with the whole `Network`, and reports the run that trained the most of it.

    Like a net after skorch's `trim_for_prediction`, it has no live optimiser or criterion.
    """

    @classmethod
    def from_run(cls, network: Network, trained: FastNet | None) -> "FittedNet":
        """Wrap `network`, with the settings, the history and the callbacks of `trained`."""
        if trained is None:  # A line has a closed form.
            return cls.from_record(network, {"lr": 0.0, "max_epochs": 0}, [])
        settings = {name: getattr(trained, name) for name in _SETTINGS}
        net = cls.from_record(network, settings, [_summary(epoch) for epoch in trained.history])
        net.callbacks, net.callbacks_ = trained.callbacks, trained.callbacks_
        return net

    @classmethod
    def from_record(cls, network: Network, settings: State, history: list[State]) -> "FittedNet":
        """Wrap `network`, with the `settings` and the `history` of a training run."""
        net = cls(
            network,
            criterion=None,
            optimizer=Soap,
            train_split=None,
            predict_nonlinearity=None,
            iterator_valid__batch_size=_PREDICTION_BATCH,
            verbose=0,
            **settings,
        )
        net._initialize_module()
        net.optimizer_ = net.criterion_ = None
        net.callbacks_, net.history, net.initialized_ = [], History(history), True
        return net

    def _refuse(self, *args: Any, **kwargs: Any) -> NoReturn:
        raise SkorchTrainingImpossibleError(
            "net_ records a finished fit, whose flags and intervals rest on its weights, so it "
            "refuses fit, partial_fit, initialize, set_params, get_loss and training steps. "
            "Fit the estimator again, or go on training the copy that its to_torch() returns."
        )

    fit = partial_fit = fit_loop = initialize = set_params = _refuse
    initialize_optimizer = initialize_criterion = _refuse
    get_loss = train_step = train_step_single = validation_step = _refuse

    def load_params(self, *args: Any, checkpoint: Any = None, **kwargs: Any) -> None:
        if checkpoint is not None:
            raise ValueError(
                "net_ cannot load a Checkpoint, which holds one training run and not the whole "
                "prediction. Use Checkpoint(load_best=True), and save the fitted estimator."
            )
        super().load_params(*args, **kwargs)

    def get_dataset(self, X: Any, y: Any = None) -> Any:
        if hasattr(X, "columns"):
            raise ValueError("net_ takes encoded rows. Give a data frame to the estimator itself.")
        return super().get_dataset(X, y)

    def evaluation_step(self, batch: tuple, training: bool = False) -> Tensor:
        try:
            return super().evaluation_step(batch, training)
        finally:
            self.module_.eval()  # The estimator's own predictions must not get dropout.


def _summary(epoch: State) -> State:
    """Keep an epoch's scalars. Its batches would outweigh the network in a saved model."""
    scalars = {key: np.asarray(value).item() for key, value in epoch.items() if np.isscalar(value)}
    return {**scalars, "batches": []}
