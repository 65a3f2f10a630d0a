"""Answers a refund's link, as the payer."""

import secrets
import time
from dataclasses import dataclass, field
from datetime import datetime, timezone
from decimal import Decimal
from typing import Any, Protocol

from ._daemon import Daemon, SettlewatchError

SIGNATURE_LIFETIME_SECONDS = 3600
DOMAIN_FIELDS = {"name": "string", "version": "string", "chainId": "uint256"}
ANSWER_FIELDS = {
    "statement": "string",
    "wallet": "address",
    "refundTo": "address",
    "link": "bytes32",
    "nonce": "bytes32",
    "expiresAt": "uint256",
}


class LinkSigner(Protocol):
    """A `LocalAccount` of eth_account fits. The result must have the signature's bytes as `signature`."""

    @property
    def address(self) -> str: ...

    def sign_typed_data(self, *, full_message: dict[str, Any]) -> Any: ...


@dataclass(frozen=True)
class LinkedRefund:
    """What a link shows. `state` may gain values."""

    amount: Decimal
    asset: str
    state: str
    destination: str | None
    transactions: list[str]
    raw: dict[str, Any] = field(repr=False)


def answer_refund_link(
    url: str, signer: LinkSigner, *, refund_to: str | None = None, timeout: float = 30
) -> LinkedRefund:
    """Says that this wallet is still held, or with `refund_to`, where its refunds should go.

    The message is built here, so the seller cannot have anything else signed.
    """
    # The link is another party's, so our own key must not go to it.
    link = Daemon(url, key="")
    shown = link.call("", None, timeout)
    if not (isinstance(shown.get("chain_id"), int) and isinstance(shown.get("link"), str)):
        raise SettlewatchError(0, "the answer is not that of a refund's link")
    wallet, nonce = signer.address, f"0x{secrets.token_hex(32)}"
    refund_to = wallet if refund_to is None else refund_to
    expires_at = int(time.time()) + SIGNATURE_LIFETIME_SECONDS
    is_held = refund_to.lower() == wallet.lower()
    statement = "I still hold this wallet." if is_held else "Send my refunds to the address in refundTo."
    values = [statement, wallet, refund_to, shown["link"], nonce, expires_at]
    typed_data = {
        "domain": {"name": "settlewatch", "version": "1", "chainId": shown["chain_id"]},
        "types": {"EIP712Domain": _listed(DOMAIN_FIELDS), "PayerAnswer": _listed(ANSWER_FIELDS)},
        "primaryType": "PayerAnswer",
        "message": dict(zip(ANSWER_FIELDS, values, strict=True)),
    }
    answer = {
        "wallet": wallet,
        "refund_to": refund_to,
        "nonce": nonce,
        "expires_at": datetime.fromtimestamp(expires_at, timezone.utc).isoformat(),
        "signature": f"0x{bytes(signer.sign_typed_data(full_message=typed_data).signature).hex()}",
    }
    raw = link.call("", answer, timeout)
    return LinkedRefund(
        Decimal(raw["amount"]), raw["asset"], raw["state"], raw["destination"], raw["transactions"], raw
    )


def _listed(fields: dict[str, str]) -> list[dict[str, str]]:
    return [{"name": name, "type": kind} for name, kind in fields.items()]
