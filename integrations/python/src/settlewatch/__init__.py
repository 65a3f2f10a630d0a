"""Reports x402 payments to settlewatch, and asks it about refunds. Only the watches need the x402 package."""

from ._answers import Check, Event, Match, Reason, Transfer
from ._buyer import BuyerWatch, watch_buyer
from ._client import Client
from ._daemon import SettlewatchError
from ._limits import Ask
from ._link import LinkedRefund, LinkSigner, answer_refund_link
from ._outbox import Stats
from ._seller import SellerWatch, watch_seller
from ._watch import Watch

__all__ = [
    "Ask",
    "BuyerWatch",
    "Check",
    "Client",
    "Event",
    "LinkSigner",
    "LinkedRefund",
    "Match",
    "Reason",
    "SellerWatch",
    "SettlewatchError",
    "Stats",
    "Transfer",
    "Watch",
    "answer_refund_link",
    "watch_buyer",
    "watch_seller",
]
