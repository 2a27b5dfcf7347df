"""What `tail` says when it has to stop before everything is stored."""

from cachetop.app.output.lines import warn
from cachetop.app.traffic import Traffic
from cachetop.explain.wording import plural, short_count


def say_what_is_left(traffic: Traffic) -> bool:
    """False if nothing is."""
    left = traffic.collector.unstored()
    later = ", which the next collector of this database on this machine will store" if traffic.kept else ""
    if left.file_bytes:
        warn(f"stopped with up to {short_count(left.file_bytes)}B of the logs unread{later}")
    if left.spooled_calls:
        warn(f"stopped with {plural(left.spooled_calls, 'call')} in the spool{later}")
    if left.lost_calls:
        warn(f"stopped before {plural(left.lost_calls, 'call')} from the pipe could be stored; they are lost")
    if left.has_unread_pipe:
        warn("stopped before the pipe was read to its end; the rest is lost")
    return any(left)
