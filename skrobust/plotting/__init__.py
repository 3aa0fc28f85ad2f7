"""Pictures of a fitted estimator. Drawing them needs matplotlib, which is the extra ``plot``."""

from skrobust.plotting._attack import AttackDisplay
from skrobust.plotting._outliers import OutlierDisplay
from skrobust.plotting._review import ReviewDisplay
from skrobust.plotting._slice import SliceDisplay

__all__ = ["AttackDisplay", "OutlierDisplay", "ReviewDisplay", "SliceDisplay"]
