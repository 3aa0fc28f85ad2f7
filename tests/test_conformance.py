from sklearn.linear_model import Ridge
from sklearn.utils.estimator_checks import (
    check_dataframe_column_names_consistency,
    parametrize_with_checks,
)

from skrobust import AdversarialPreprocessedRegressor, LTypeRegressor


@parametrize_with_checks(
    [
        LTypeRegressor(),
        AdversarialPreprocessedRegressor(),
        AdversarialPreprocessedRegressor(preprocessor=Ridge(), max_epochs=2),
    ]
)
def test_scikit_learn_checks(estimator, check):
    check(estimator)


def test_column_names_are_checked(make):
    check_dataframe_column_names_consistency("estimator", make(max_epochs=1))
