"""The names of a fit's predictors and responses, by which later data is matched."""

from __future__ import annotations

from dataclasses import dataclass

from conjugant._storage import StoredRecord
from conjugant._typing import DataLike, Foreign, Names
from conjugant.data import frames


@dataclass(frozen=True, eq=False, repr=False)
class Columns(StoredRecord):
    """From the columns of tables. Either side may have been a plain array."""

    predictors: Names = None
    responses: Names = None

    @property
    def hint(self) -> str:
        """A cause of improper posteriors that the names alone would not show."""
        return ""

    def design(self, X: DataLike, argument: str) -> Foreign:
        return frames.matched(X, self.predictors, argument)

    def split(self, X: DataLike, Y: DataLike, are_first: bool) -> tuple[Foreign, Foreign]:
        """The arrays of a regression. Y may be left out if the table X holds the responses too.

        `are_first` says that these are again the rows from which the names were learnt.
        """
        Y = X if Y is None and self.responses and frames.names_of(X) else Y
        return self.design(X, "X"), frames.matched(Y, self.responses, "Y")


NO_COLUMNS = Columns()
