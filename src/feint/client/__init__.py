"""Clients of the decision service. They need no compiled code."""

from feint.client.asynchronous import AsyncClient
from feint.client.blocking import Client
from feint.client.messages import Choice

__all__ = ["AsyncClient", "Choice", "Client"]
