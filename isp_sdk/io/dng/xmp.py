"""DNG has no tag for event sites, so ours carry them in versioned XMP."""

import re

import numpy as np
from numpy.typing import NDArray

from isp_sdk.core.cfa import CFA, MAX_PERIOD
from isp_sdk.core.errors import InputError, damaged

VERSION = 1
_NAMESPACE = "urn:isp-sdk:sensor/"


def encode_events(cfa: CFA) -> bytes:
    return (
        '<?xpacket begin="\ufeff" id="W5M0MpCehiHzreSzNTczkc9d"?>'
        '<x:xmpmeta xmlns:x="adobe:ns:meta/">'
        '<rdf:RDF xmlns:rdf="http://www.w3.org/1999/02/22-rdf-syntax-ns#">'
        f'<rdf:Description rdf:about="" xmlns:isp="{_NAMESPACE}" '
        f'isp:Version="{VERSION}" isp:Pattern="{cfa}"/>'
        '</rdf:RDF></x:xmpmeta><?xpacket end="w"?>'
    ).encode()


def read_events(packet: bytes) -> NDArray[np.bool_] | None:
    """A tile that is true at event sites, from ActiveArea's corner; None if none is stated."""
    text = packet.decode(errors="replace")
    declared = re.search(rf"""xmlns:([\w.-]{{1,64}})=["']{_NAMESPACE}["']""", text)
    if not declared:
        return None

    def value(name: str) -> str:
        # Editors rewrite attributes as elements.
        found = re.search(rf"""{re.escape(declared[1])}:{name}(?:=["']|>)([\w/]*)""", text)
        return found[1] if found else ""

    if value("Version") != str(VERSION):
        raise InputError(
            f"its event sites are stored in version '{value('Version')}'. Upgrade isp-sdk."
        )
    rows = value("Pattern").split("/")
    if len({len(row) for row in rows}) != 1 or not 0 < len(rows[0]) <= MAX_PERIOD >= len(rows):
        raise damaged("the event sites in its XMP are malformed")
    return np.array([[site == "E" for site in row] for row in rows])
