"""Finding the place of a standing request from where a photo was taken."""

from streetveil.decide.edits import Edit
from streetveil.decide.hidden_places import HiddenPlace, project_hidden_place
from streetveil.decide.threshold import Canvas
from streetveil.geometry.poses import Viewpoint
from streetveil.poses.geodesy import add_offset, offset_m

Point = tuple[float, float]


def locate_place(place: HiddenPlace, lon_lat: Point | None, position_m: Point) -> Point | None:
    """How far east and north of a camera a place is; None if only one of them has a longitude."""
    if lon_lat and place.longitude is not None and place.latitude is not None:
        return offset_m(lon_lat, (place.longitude, place.latitude))
    if not lon_lat and place.east_m is not None and place.north_m is not None:
        return place.east_m - position_m[0], place.north_m - position_m[1]
    return None


def project_place(
    place: HiddenPlace, offset: Point, canvas: Canvas, view: Viewpoint
) -> Edit | None:
    """Make the edit that hides a place at this offset from the camera, if it is in view."""
    return project_hidden_place(place, offset, canvas, view.pose, view.error, view.camera)


def move_place(place: HiddenPlace, east_m: float, north_m: float) -> HiddenPlace:
    """Return a place moved by so many metres."""
    if place.longitude is not None and place.latitude is not None:
        longitude, latitude = add_offset((place.longitude, place.latitude), east_m, north_m)
        moved = {"longitude": longitude, "latitude": latitude}
    else:
        moved = {"east_m": (place.east_m or 0) + east_m, "north_m": (place.north_m or 0) + north_m}
    return place.model_copy(update=moved) if east_m or north_m else place
