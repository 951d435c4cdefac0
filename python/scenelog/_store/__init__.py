"""The parts of `GraphStore`: `history`, `client_state` and `watching` each extend the last."""
