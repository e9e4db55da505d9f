"""Shows numbers, shares and durations as people say them."""

_UNITS = {"day": 86_400, "hour": 3600, "minute": 60, "second": 1}


def number(value: float) -> str:
    return f"{value:,.0f}" if 999.5 <= abs(value) < 1e12 else f"{value:.3g}"


def percent(value: float) -> str:
    if 0 < value < 0.0005:
        return "under 0.1%"
    return f"{value:.1%}" if 0 < value < 0.01 else f"{value:.0%}"


def duration(seconds: float) -> str:
    unit = next((unit for unit, size in _UNITS.items() if seconds >= 2 * size), "second")
    count = seconds / _UNITS[unit]
    return _counted(f"{count:,.0f}" if count >= 10 else f"{count:.2g}", unit)


def rounded_duration(seconds: float) -> float:
    """Round a duration to a whole number of its unit, so that `exact_duration` is short."""
    size = next((size for size in _UNITS.values() if seconds >= 2 * size), 1)
    return max(1, round(seconds / size)) * size


def exact_duration(seconds: float) -> str:
    """Show a whole number of seconds, such as a question's horizon, without rounding it."""
    unit = next((unit for unit, size in _UNITS.items() if seconds % size == 0), "second")
    return _counted(f"{seconds / _UNITS[unit]:,.0f}", unit)


def _counted(count: str, unit: str) -> str:
    return f"{count} {unit}" if count == "1" else f"{count} {unit}s"
