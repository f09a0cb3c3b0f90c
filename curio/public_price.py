"""The price that the proof market shows to buyers."""

import httpx

from curio.database import CurioError

PATH, USUAL_BASE = "/client/current-price", "/v0/proofs"
TIMEOUT, NANO, MOST_FIL = 10.0, 10**9, 1000


class PublicPrice:
    def __init__(self, url: str, transport: httpx.BaseTransport | None = None) -> None:
        self._base, self._transport = url.rstrip("/").removesuffix(PATH), transport

    def fil_per_unit(self) -> float:
        """The FIL that a seller gets for a unit of work, without the market's fee. Raises CurioError."""
        try:
            with httpx.Client(transport=self._transport, timeout=TIMEOUT) as client:
                reply = client.get(self._base + PATH)
                if reply.status_code == httpx.codes.NOT_FOUND and httpx.URL(self._base).path == "/":
                    reply = client.get(self._base + USUAL_BASE + PATH)
            price = float(reply.raise_for_status().json()["price_nfil_base"]) / NANO
        except httpx.HTTPStatusError as error:
            cause = f"HTTP {error.response.status_code}"
        except httpx.HTTPError as error:
            cause = type(error).__name__
        except (ValueError, TypeError, KeyError, OverflowError):
            cause = "its reply holds no price_nfil_base"
        else:
            if 0 <= price <= MOST_FIL:
                return price
            cause = f"it says {price:g} FIL a proof"
        raise CurioError(f"The market's public price cannot be read ({cause}): check PROOFHERD_MARKET_URL")
