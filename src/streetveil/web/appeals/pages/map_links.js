// Reading a position from a map's address or from pasted coordinates. No link is ever opened.

const DEGREES = String.raw`([-+]?\d{1,3}\.\d+)`;
const SEXAGESIMAL = String.raw`(\d{1,3}(?:\.\d+)?)°\s*(?:([\d.]+)['′]\s*)?(?:([\d.]+)["″]\s*)?`;
const pair = (before, between, after = "") => new RegExp(before + DEGREES + between + DEGREES + after, "i");

const PINS = [
  // A link may also name places that were looked at earlier. The pin comes last.
  pair(".*!3d", "!4d"), pair("[?&]mlat=", "&mlon="),
  pair(String.raw`(?:[?&](?:q|query|coordinate)=|/place/|/search/)`, String.raw`,[+\s]*`),
  pair("^geo:", ","), pair(String.raw`^\(?`, String.raw`[,;\s]+`, String.raw`\)?$`),
];
const COMPASS = new RegExp(String.raw`${SEXAGESIMAL}([NS])[,+\s]*${SEXAGESIMAL}([EW])`, "i");
// Some maps put the longitude first, so only addresses whose order is known are read.
const MIDDLES = [
  pair(String.raw`google\..*/@`, ","), pair(String.raw`openstreetmap\..*#map=[\d.]+/`, "/"),
  pair(String.raw`(?:apple|google)\..*[?&](?:ll|center)=`, ","), pair(String.raw`bing\..*[?&]cp=`, "~"),
];

function decoded(text) {
  try {
    return decodeURIComponent(text);
  } catch {
    return text;
  }
}

function readPair(text, patterns) {
  return patterns.map((pattern) => text.match(pattern)).find(Boolean)?.slice(1).map(Number);
}

function readCompass(text) {
  const angle = ([degrees, minutes = 0, seconds = 0, side]) => (/[SW]/i.test(side) ? -1 : 1) * (+degrees + minutes / 60 + seconds / 3600);
  const parts = text.match(COMPASS);
  return parts && [angle(parts.slice(1, 5)), angle(parts.slice(5))];
}

/** Find { latitude, longitude, isPin } in some text, or null. Without a pin, it is the middle of the map. */
export function readPosition(pasted) {
  const text = decoded(pasted).trim().replaceAll("−", "-");
  const pin = readPair(text, PINS) ?? readCompass(text);
  const [latitude, longitude] = pin ?? readPair(text, MIDDLES) ?? [];
  return Math.abs(latitude) <= 90 && Math.abs(longitude) <= 180 ? { latitude, longitude, isPin: Boolean(pin) } : null;
}
