"""Applies operations to graphs and nodes, without a store."""

from .dispatcher import (
    apply_message,
    apply_message_mut,
    apply_messages,
    apply_messages_mut,
    apply_operation,
)
from .registry import register_apply_fn, registry

__all__ = [
    "apply_message",
    "apply_message_mut",
    "apply_messages",
    "apply_messages_mut",
    "apply_operation",
    "register_apply_fn",
    "registry",
]
