"""The adversarial objective: each row's loss at the worst point of its ball.

A smoother is too slow to call in every step. So each row keeps a bank of points whose targets
are known. An epoch starts by climbing from the worst of them, and banks the summit. A step then
takes, for each row, the worst of that summit and a few other banked points.
"""

from collections.abc import Callable, Iterator
from functools import partial

import numpy as np
import torch
from torch import Tensor

from skrobust._neural_network._folds import to_array
from skrobust._neural_network._loop import Batch, Objective
from skrobust._neural_network._network import value_and_gradient
from skrobust._neural_network._stack import BatchedEnsemble
from skrobust._neural_network._trainer import Trainer
from skrobust._preprocessing._folds import draw_rows
from skrobust._preprocessing._rows import Rows
from skrobust._preprocessing._scaling import TargetScale
from skrobust._utils._ball import Ball
from skrobust._utils._robust import residual_scale
from skrobust._utils._stacking import risk
from skrobust._utils._typing import Array
from skrobust.adversarial._surrogate import Surrogate

_FIRST_DRAWS = 6
_DRAWS_PER_EPOCH = 2
_MOST_SLOTS = 64
_RIVALS_PER_STEP = 3
_ASCENT_STEPS = 2
_FEWEST_BALLS = 80
_MOST_BALLS = 4000
# A climb calls the smoother six times, and the balls with small gaps repay that least.
_MOST_CLIMBS = 1000
_MOST_CELLS = 200_000
_SEARCHED_POINTS = 3000
_SUMMITS = 100


class AdversarialObjective(Objective):
    """The worst loss in each row's ball, against the surrogate at that point.

    With no surrogate, the target is the row's own y wherever the point moves.
    """

    def __init__(
        self,
        rows: Rows,
        make_ball: Callable[[Array], Ball],
        squash: Callable[[Tensor], Tensor],
        surrogate: Surrogate | None,
        loss: Callable[[Tensor, float], Tensor],
        trainer: Trainer,
    ) -> None:
        self.rows, self.make_ball, self.surrogate = rows, make_ball, surrogate
        self.squash, self.loss, self.trainer, self.rng = squash, loss, trainer, trainer.rng
        most_balls = int(np.clip(_MOST_CELLS // rows.X.shape[1], 1000, _MOST_BALLS))
        fewest_balls = int(np.clip(4 * rows.X.shape[1], _FEWEST_BALLS, 5 * _FEWEST_BALLS))
        # A small table has several balls for each row, and a large one takes turns.
        self.n_balls = min(len(rows.y) * -(-fewest_balls // len(rows.y)), most_balls)
        self._choose_balls()
        # The smoother's range may be far narrower than y's, or far wider than its shortest half.
        values = self._raw_targets(self.ball.centres)
        self.target = TargetScale.from_rows(rows.y, rows.weights)
        if surrogate:
            self.target = TargetScale(values.mean(), _deviation(values))
        self._fill_bank()
        X, y = self._tensors(self.ball.sample(1, self.rng)[0])
        super().__init__(X, y)
        self.noise = 1.0

    def batches(self, stack: BatchedEnsemble, n_steps: int, size: int) -> Iterator[Batch]:
        if self.n_balls < len(self.rows.y) and (self.ball.radius == 0 or self._is_stale()):
            self._choose_balls()
            self._fill_bank()
        with torch.no_grad():
            fitted = to_array(self._predict(stack, self.bank_X[0]))
        self.noise = max(residual_scale(self.target.rounded(self.y_at_centres) - fitted), 0.01)
        weights = np.ones(self.n_balls)
        if self.ball.radius > 0:
            worst = self._search(stack)
            if self.surrogate:
                # The minimum is the surrogate under any weights, so favour the worst balls.
                worst = np.fmin(worst, 1e30)
                weights = 1 + np.minimum(worst / (worst.mean() + 1e-30), 30)
        bank_X, bank_y = torch.cat(self.bank_X), torch.cat(self.bank_y)
        n_slots = len(self.bank_y)
        balls = draw_rows(weights, n_steps * size, self.rng).reshape(n_steps, 1, size)
        slots = self.rng.integers(n_slots, size=(n_steps, min(_RIVALS_PER_STEP, n_slots), size))
        slots[:, 0] = n_slots - 1  # The latest summit is always among the rivals.
        for rivals in torch.from_numpy(slots * self.n_balls + balls).to(bank_y.device):
            with torch.no_grad():
                outputs = stack(bank_X.index_select(0, rivals.flatten())[None]).view_as(rivals)
            worst_slot = self.loss(bank_y.take(rivals) - outputs, self.noise).max(0).indices
            chosen = rivals.gather(0, worst_slot[None])
            yield Batch(bank_X.index_select(0, chosen[0])[None], bank_y.take(chosen), chosen)

    def losses(self, prediction: Tensor, batch: Batch) -> Tensor:
        return self.loss(batch.y - prediction, self.noise)

    @torch.no_grad()
    def validate(self, stack: BatchedEnsemble, progress: float) -> tuple[Tensor, float]:
        prediction = self._predict(stack, self.X)
        return prediction, self.loss(self.y - prediction, self.noise).mean().item()

    def worst_points(self, stack: BatchedEnsemble, n_steps: int) -> tuple[Array, Array]:
        """Climb from the worst banked point of the worst balls. Return all summits and losses."""
        stack.eval()
        with torch.no_grad():
            banked = zip(self.bank_X, self.bank_y, strict=True)
            losses = torch.stack(
                [self.loss(y - self._predict(stack, X), self.noise) for X, y in banked]
            )
        largest, slots = losses.max(0)
        points = np.stack(self.points)[slots.cpu().numpy(), np.arange(self.n_balls)]
        worst = to_array(largest)
        # With no surrogate a climb is cheap, and each ball's worst loss shapes the fit.
        n_climbs = _MOST_CLIMBS if self.surrogate else self.n_balls
        index = np.sort(np.argsort(-worst, kind="stable")[:n_climbs])
        points[index], worst[index] = self.ball.take(index).ascend(
            partial(self._loss_and_gradient, stack), points[index], n_steps
        )
        return points, worst

    @property
    def deviation(self) -> float:
        """The standard deviation of the surrogate at the rows, in the units of y."""
        return float(_deviation(self._to_y(to_array(self.bank_y[0]))))

    def spread_points(self, n_points: int) -> Array:
        """Draw points all over the balls: rows, points inside, and points on faces and corners."""
        ball, points = self._draw(n_points)
        n_rows = min(len(self.rows.y), n_points // 3)
        return np.r_[ball.centres[:n_rows], points[n_rows:]]

    def chord_points(self, n_points: int) -> Array:
        """Draw points on the lines between pairs of rows, which cross the gaps in the data."""
        starts, ends = (self._draw(n_points)[0] for _ in range(2))
        moves = (ends.centres - starts.centres) * (starts.scale > 0)
        return starts.centres + self.rng.random((n_points, 1)) * moves

    def labelled(self, points: Array) -> Rows:
        """Return the net's inputs and targets at `points`, weighted for gaps in y's units."""
        assert self.surrogate is not None
        inputs, targets = map(to_array, self._tensors(points))
        return Rows(inputs, targets, self._importance(targets))

    @torch.no_grad()
    def largest_gap(self, stack: BatchedEnsemble, climb: bool = False) -> tuple[Array, float]:
        """Search fresh balls. Return the worst points, and the largest gap in the units of y.

        To `climb` from those points finds a larger gap. That suits a report, but in training it
        gains no more than extra draws would.
        """
        was_training = stack.training
        stack.eval()
        ball, points = self._draw_for_search()
        gaps = self._gaps(stack, points)
        worst = np.argsort(-gaps, kind="stable")[:_SUMMITS]
        points, gaps = points[worst], gaps[worst]
        if climb and ball.radius > 0:
            objective = partial(self._loss_and_gradient, stack)
            summits = ball.take(worst).ascend(objective, points, 2 * _ASCENT_STEPS)[0]
            points, gaps = np.r_[points, summits], np.r_[gaps, self._gaps(stack, summits)]
        stack.train(was_training)
        return np.unique(points, axis=0), float(gaps.max())

    @torch.no_grad()
    def closest(self, stacks: list[BatchedEnsemble]) -> int:
        """Return the position of the trained stack whose gaps to the surrogate have the least risk.

        The largest gap alone could not tell them apart where the surrogate jumps.
        """
        points = self._draw_for_search()[1]
        gaps = np.array([self._gaps(stack.eval(), points) for stack in stacks])
        return int(risk(gaps / (gaps.max() or 1), np.ones(len(points))).argmin())

    def _draw_for_search(self) -> tuple[Ball, Array]:
        return self._draw(min(_SEARCHED_POINTS, 10 * _MOST_CELLS // self.rows.X.shape[1]))

    def _draw(self, n_points: int) -> tuple[Ball, Array]:
        """Return fresh balls and a point of each: inside it, or as often by its boundary."""
        ball = self.make_ball(draw_rows(self.rows.weights, n_points, self.rng))
        inner = np.arange(n_points)[:, None] % 2 == 0
        return ball, np.where(inner, ball.sample_inside(self.rng), ball.sample(1, self.rng)[0])

    def _gaps(self, stack: BatchedEnsemble, points: Array) -> Array:
        inputs, targets = self._tensors(points)
        fitted, wanted = (self._to_y(to_array(v)) for v in (self._predict(stack, inputs), targets))
        return np.abs(fitted - wanted)

    def _to_y(self, values: Array) -> Array:
        assert self.surrogate is not None
        return self.surrogate.link.inverse_transform(
            self.target.centre + self.target.scale * values
        )

    def _importance(self, targets: Array) -> Array:
        """Return how much an error on the net's scale counts at each target: 1 on y's own scale."""
        assert self.surrogate is not None
        link = self.surrogate.link
        at_rows = link.compute_inverse_derivative(link.inverse_transform(self.rows.y))
        # A smoother that soars in an empty corner must not take the whole net.
        stretch = (link.compute_inverse_derivative(self._to_y(targets)) / at_rows.max()).clip(max=2)
        ratios = stretch**2 / np.mean((at_rows / at_rows.max()) ** 2)
        return (0.9 * ratios + 0.1).astype(np.float32).astype(np.float64)

    def _search(self, stack: BatchedEnsemble) -> Array:
        was_training = stack.training
        for points in self.ball.sample(_DRAWS_PER_EPOCH, self.rng):
            self._deposit(points)
        summits, losses = self.worst_points(stack, _ASCENT_STEPS)
        self._deposit(summits)
        stack.train(was_training)
        return losses

    def _loss_and_gradient(self, stack: BatchedEnsemble, points: Array) -> tuple[Array, Array]:
        def predict(points: Tensor) -> Tensor:
            return self._predict(stack, self.squash(points.float().to(self.trainer.device)))

        fitted, slopes = value_and_gradient(predict, points)
        residuals = self.target.rounded(self._raw_targets(points)) - fitted
        if self.surrogate:
            target_slopes, known = self.surrogate.slopes(points, self.ball.radius, self.rng)
            slopes = known * (slopes - target_slopes / (self.target.scale or 1))
        # Every loss grows with the residual's size, and the ascent only uses the direction.
        losses = self.loss(torch.from_numpy(residuals), self.noise).numpy()
        return losses, -np.sign(residuals)[:, None] * slopes

    def _predict(self, stack: BatchedEnsemble, inputs: Tensor) -> Tensor:
        return torch.cat([stack(chunk[None])[0] for chunk in inputs.split(1024)])

    def _choose_balls(self) -> None:
        index = draw_rows(self.rows.weights, self.n_balls, self.rng)
        self.ball, self.y_at_centres = self.make_ball(index), self.rows.y[index]

    def _is_stale(self) -> bool:
        """Return whether these balls have had three epochs, so that other rows get their turn."""
        return len(self.points) > _FIRST_DRAWS + 3 * (_DRAWS_PER_EPOCH + 1)

    def _fill_bank(self) -> None:
        self.points: list[Array] = []
        self.bank_X: list[Tensor] = []
        self.bank_y: list[Tensor] = []
        self._deposit(self.ball.centres)
        for points in self.ball.sample(_FIRST_DRAWS if self.ball.radius else 0, self.rng):
            self._deposit(points)

    def _deposit(self, points: Array) -> None:
        """Bank one more point for each ball. A full bank drops its oldest, but not the centre."""
        banks: tuple[list, ...] = self.points, self.bank_X, self.bank_y
        for bank, entry in zip(banks, (points, *self._tensors(points)), strict=True):
            bank.append(entry)
            if len(bank) > _MOST_SLOTS:
                del bank[1]

    def _tensors(self, points: Array) -> tuple[Tensor, Tensor]:
        inputs = self.squash(self.trainer.tensor(points))
        return inputs, self.trainer.tensor(self.target.rounded(self._raw_targets(points)))

    def _raw_targets(self, points: Array) -> Array:
        return self.surrogate.values(points) if self.surrogate else self.y_at_centres


def _deviation(values: Array) -> float:
    span = np.ptp(values)  # Dividing by it first keeps the squares finite.
    return span * np.std(values / span) if span else 0.0
