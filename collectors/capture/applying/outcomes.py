"""What can become of a call under a plan."""

from enum import Enum


class Outcome(Enum):
    """Each value but the first says why a call passed unchanged."""

    EDITED = "edited"
    NOTHING_TO_CHANGE = "the request was already as the plan wants it, or has no such place"
    OTHER_SERVICE = "the plan has no steps for the service"
    OTHER_MODEL = "the plan was not made for the model"
    OTHER_CACHE = "the plan's breakpoints are for another kind of cache"
    OTHER_API = "only Messages, Chat, Responses and Converse are edited"
    NO_ROOM = "the request has breakpoints of its own, and the API takes only four"
    CONTINUES = "the request continues a conversation that the server holds"
    SIGNED = "the request was already signed"
    SUBSCRIPTION = "the request was sent on a subscription's login"
    COMPRESSED = "the body is compressed"
    STREAMED = "the body is uploaded as a stream"
    UNREADABLE = "the body cannot be read as a request of its API"
    BATCH = "a batch is not edited"
    OTHER_LIBRARY = "the request went over a WebSocket, or through http.client itself"
    REFUSED = "the API refused the edited request, so the original was sent"
    STOPPED = "applying had stopped"
