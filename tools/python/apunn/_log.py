"""Passes the library's messages, which messages.c keeps, to the logger "apunn"."""

import ctypes
import itertools
import logging
import weakref
from collections import deque
from ctypes import c_int, c_size_t, c_void_p
from pathlib import Path

from ._structs import ENUMS

Log = deque[tuple[str, str]]

library = ctypes.CDLL(str(Path(__file__).with_name("libmessages.so")))
library.apunn_take_messages.restype = c_void_p
CALLBACK = ctypes.cast(library.apunn_keep_message, c_void_p).value
waiting = c_void_p.in_dll(library, "apunn_latest_message")

logger = logging.getLogger("apunn")
logs: weakref.WeakValueDictionary[int, Log] = weakref.WeakValueDictionary()
numbers = itertools.count(1)


class Message(ctypes.Structure):
    _fields_ = (
        ("earlier", c_void_p),
        ("context", c_size_t),
        ("level", c_int),
        ("text", ctypes.c_char * 0),
    )


def open_log() -> tuple[int, Log]:
    """A context's `log_user`, and where its latest messages will appear."""
    number = next(numbers)
    log = logs[number] = Log(maxlen=1000)
    return number, log


def deliver() -> None:
    taken = []
    address = library.apunn_take_messages()

    while address:
        message = Message.from_address(address)
        text = ctypes.string_at(address + Message.text.offset).decode(errors="replace")
        taken.append((message.context, ENUMS["log_level"][message.level], text))
        earlier = message.earlier
        library.free(c_void_p(address))
        address = earlier

    for number, level, text in reversed(taken):
        logs.get(number, Log()).append((level, text))
        logger.log(getattr(logging, level.upper()), "%s", text)
