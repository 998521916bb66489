"""What a robust fit saves."""

from leastwise.estimators.shift_record import SavedShift
from leastwise.support.records import Count


class SavedRobustFit(SavedShift):
    slight: Count  # the number of rows with a low robustness weight, which the summary reports
