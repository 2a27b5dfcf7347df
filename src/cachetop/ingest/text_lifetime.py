"""How long prompt text is kept. That is fixed when the text is stored, so no other setting can shorten it."""

from cachetop.durations import DAY, HOUR


def end_of_text(ingested: int, text_days: int) -> int:
    """Rounded up to an hour, so that a block that is sent again and again has its end put off only once an hour."""
    return (ingested // HOUR + 1) * HOUR + text_days * DAY
