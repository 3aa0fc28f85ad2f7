"""Makes a warning point to the user's own line."""

import os
from pathlib import Path

import sklearn

# For `skip_file_prefixes`. scikit-learn's frames lie between ours, and in a pipeline above them.
LIBRARY_DIRECTORIES = tuple(
    f"{directory}{os.sep}"
    for directory in (Path(__file__).parents[1], Path(sklearn.__file__).parent)
)
