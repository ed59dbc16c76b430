"""DNG has no tag for event sites or for an HDR mode, so ours carry them in versioned XMP."""

import re
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from isp_sdk.core.cfa import MAX_PERIOD
from isp_sdk.core.companding import Companding, parse_companding
from isp_sdk.core.errors import ConfigError, InputError, damaged
from isp_sdk.core.quad_exposures import QuadExposures, parse_quad_exposures

VERSION = 1
_NAMESPACE = "urn:isp-sdk:sensor/"
_MOST_STOPS = 32


class SensorFacts(NamedTuple):
    holes: NDArray[np.bool_] | None = None
    """A tile that is true at event sites, from ActiveArea's corner."""
    quad_exposures: QuadExposures | None = None
    companding: Companding | None = None
    """The exact form of the file's LinearizationTable, which has only 16 bits."""
    hdr_stops: float = 0.0


def encode_properties(**properties: object) -> bytes:
    """Of `Pattern`, `QuadExposures`, `Companding` and `HdrStops`, those that are set, if any."""
    stated = "".join(f' isp:{name}="{value}"' for name, value in properties.items() if value)
    packet = (
        '<?xpacket begin="\ufeff" id="W5M0MpCehiHzreSzNTczkc9d"?>'
        '<x:xmpmeta xmlns:x="adobe:ns:meta/">'
        '<rdf:RDF xmlns:rdf="http://www.w3.org/1999/02/22-rdf-syntax-ns#">'
        f'<rdf:Description rdf:about="" xmlns:isp="{_NAMESPACE}" '
        f'isp:Version="{VERSION}"{stated}/>'
        '</rdf:RDF></x:xmpmeta><?xpacket end="w"?>'
    )
    return packet.encode() if stated else b""


def read_properties(packet: bytes) -> SensorFacts:
    text = packet.decode(errors="replace")
    declared = re.search(rf"""xmlns:([\w.-]{{1,64}})=["']{_NAMESPACE}["']""", text)
    if not declared:
        return SensorFacts()

    def value(name: str) -> str | None:
        # Editors rewrite attributes as elements.
        found = re.search(rf"""{re.escape(declared[1])}:{name}(?:=["']|>)([\w/,;.-]*)""", text)
        return found[1] if found else None

    if value("Version") != str(VERSION):
        raise InputError(
            f"its event sites are stored in version '{value('Version') or ''}'. Upgrade isp-sdk."
        )
    try:
        exposures, stops = (
            parse_quad_exposures(value("QuadExposures")),
            float(value("HdrStops") or 0),
        )
        curve = parse_companding(value("Companding"))
    except (ConfigError, ValueError) as error:
        raise damaged("the HDR mode in its XMP is malformed") from error
    if not 0 <= stops <= _MOST_STOPS:
        raise damaged(f"its XMP states a range of {stops:g} more stops")
    pattern = value("Pattern")
    return SensorFacts(None if pattern is None else _holes(pattern), exposures, curve, stops)


def _holes(pattern: str) -> NDArray[np.bool_]:
    rows = pattern.split("/")
    if len({len(row) for row in rows}) != 1 or not 0 < len(rows[0]) <= MAX_PERIOD >= len(rows):
        raise damaged("the event sites in its XMP are malformed")
    return np.array([[site == "E" for site in row] for row in rows])
