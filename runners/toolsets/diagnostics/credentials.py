"""Which of Odoo's models and fields hold credentials. Known by name, so that custom modules are covered too."""

import re

from storage.models import Json

_WORDS = r"passw(or)?d|passphrase|passkey|secret|token|credential|apikey|totp|webhook"
_MODEL = re.compile(
    rf"{_WORDS}|[._]keys?($|[._])|^(auth|certificate|vault|keychain)[._]|^vault$"
    r"|^(ir\.config_parameter|res\.config|ir\.mail_server|fetchmail\.server|iap\.account|res\.company\.ldap"
    r"|res\.device|res\.session|mail\.ice\.server|mail\.push|mail\.partner\.device|server\.config|portal\.share"
    # These hold copies of other models' values.
    r"|ir\.default|ir\.property|ir\.profile|mail\.tracking\.value|auditlog\.log\.line|bus\.bus|base_import\.import)",
    re.IGNORECASE,
)
_FIELD = re.compile(
    rf"{_WORDS}|keys?\d*($|_)|(^|_)(pass|pwd|pw|pin|otp|salt|hmac|pem|jwt|uuid|dsn|cookie)($|_)"
    r"|(signup|share|invitation|invite|redeem)_(url|link)|(access|auth|security)_code|index_content",
    re.IGNORECASE,
)


def in_model(model: str) -> bool:
    return bool(_MODEL.search(model))


def in_field(name: str, description: Json) -> bool:
    """Also if it leads to one, or is a file: keys and certificates are uploaded as files."""
    return (
        description.get("type") == "binary"
        or in_model(description.get("relation") or "")
        or _is_text_for_administrators(name, description)
        or bool(_FIELD.search(name))
        or any(_FIELD.search(part) for part in str(description.get("related") or "").split("."))
    )


def _is_text_for_administrators(name: str, description: Json) -> bool:
    """How Odoo itself protects a credential, whatever its name. It does the same to a server action's code."""
    is_restricted = description.get("groups") in ("base.group_system", "base.group_erp_manager")
    return is_restricted and description.get("type") in ("char", "text") and name != "code"
