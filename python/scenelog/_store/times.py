"""Times as users give them."""

from datetime import datetime
from typing import Any, Protocol


class Datetime64(Protocol):
    """`numpy.datetime64`, without numpy."""

    def astype(self, dtype: Any, /) -> Any: ...


Time = float | datetime | Datetime64


def is_date(time: object) -> bool:
    return isinstance(time, datetime) or getattr(getattr(time, "dtype", None), "kind", "") == "M"


def core_time(time: Time) -> float | tuple[float]:
    """The core's form of a time: a float in the timestamps' own unit, or a date in a tuple."""
    if isinstance(time, str | bytes):
        raise TypeError(f"{time!r} is no time; give a number or a datetime")
    return (milliseconds(time),) if is_date(time) else float(milliseconds(time))


def milliseconds(time: Any) -> Any:
    """A date in milliseconds since the Unix epoch. Anything else stays as it is.

    A `datetime` or a pandas `Timestamp` without a zone is in local time. numpy's dates are in UTC.
    """
    if time is None or not is_date(time):
        return time
    if time != time:
        raise ValueError("NaT is no time")
    if isinstance(time, datetime):
        # Not pandas' own method, which takes a time without a zone for UTC.
        microseconds = round(datetime.timestamp(time) * 1e6)
        return microseconds / 1e3 + int(getattr(time, "nanosecond", 0)) / 1e6
    whole = time.astype("datetime64[ms]")
    rest = (time - whole).astype("timedelta64[ns]")
    return int(whole.astype("int64")) + int(rest.astype("int64")) / 1e6
