"""The table encoder of format 1."""

from skrobust._utils._persistence import State


def convert_encoder(state: State) -> State:
    """Return the fields of a "TableEncoder" in format 2."""
    plain_numbers = {"__kind__": "NumberFormat", "unit": "", "locale": None}
    return {
        "parsers": {index: dict(plain_numbers) for index in state["spelled"]},
        "levels": {
            index: {"__kind__": "Levels", "words": words.tolist(), "is_complete": len(words) <= 12}
            for index, words in state["levels"].items()
        },
        "cycles": [],
        "tables": list(state["tables"].values()),
    }
