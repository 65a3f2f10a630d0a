"""Answers the refund link on its command line. An address after the link says where the refund should go."""

import sys

from eth_account import Account

from settlewatch import answer_refund_link

from settings import setting

account = Account.from_key(setting("BUYER_KEY"))
refund = answer_refund_link(sys.argv[1], account, refund_to=sys.argv[2] if len(sys.argv) > 2 else None)
print(f"{refund.amount} {refund.asset} goes to {refund.destination}")
