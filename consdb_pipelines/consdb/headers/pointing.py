"""Where the telescope pointed. ERFA is called directly: astropy's wrappers take longer to start
than a small night takes to load, and would fetch tables from the network."""

import math
from functools import cache
from pathlib import Path

from astropy_iers_data import IERS_A_FILE
from erfa import DAS2R, DJM0, ufunc

SITE_LATITUDE, SITE_LONGITUDE, SITE_HEIGHT_M = -30.24074167, -70.7366833, 2750.0


def to_icrs(ra: float, dec: float, frame: str) -> tuple[float, float]:
    """Raises ValueError for an unknown frame."""
    if frame.lower() == "icrs":
        return ra % 360, dec
    if frame.lower() not in ("fk5", "fk4"):
        raise ValueError(frame)
    from astropy.coordinates import SkyCoord

    position = SkyCoord(ra, dec, unit="deg", frame=frame.lower()).icrs
    return float(position.ra.deg), float(position.dec.deg)


def to_horizontal(ra: float, dec: float, mjd_tai: float) -> tuple[float, float]:
    """Azimuth and altitude at the site, without refraction."""
    *utc, _ = ufunc.taiutc(DJM0, mjd_tai)
    pole_x, pole_y, ut1_minus_utc = _earth_orientation().get(int(mjd_tai), (0.0, 0.0, 0.0))
    star = (math.radians(ra), math.radians(dec), 0, 0, 0, 0)
    site = (math.radians(SITE_LONGITUDE), math.radians(SITE_LATITUDE), SITE_HEIGHT_M)
    no_air = (0, 0, 0, 1)
    azimuth, zenith_distance, *_ = ufunc.atco13(
        *star, *utc, ut1_minus_utc, *site, pole_x * DAS2R, pole_y * DAS2R, *no_air
    )
    return math.degrees(azimuth), 90 - math.degrees(zenith_distance)


def midway(start: tuple[float, float], end: tuple[float, float]) -> tuple[float, float]:
    """The direction half way between two of azimuth and altitude."""
    total = sum(ufunc.s2c(*map(math.radians, direction)) for direction in (start, end))
    azimuth, altitude = ufunc.c2s(total)
    return math.degrees(azimuth) % 360, math.degrees(altitude)


@cache
def _earth_orientation() -> dict[int, tuple[float, float, float]]:
    """Polar motion in arcseconds and UT1-UTC in seconds, by MJD, from the installed IERS bulletin.

    Its predictions reach a year ahead. Past them, positions are off by 14 arcseconds at most.
    """
    return {
        int(line[7:12]): (float(line[18:27]), float(line[37:46]), float(line[58:68]))
        for line in Path(IERS_A_FILE).read_text().splitlines()
        if line[58:68].strip()
    }
