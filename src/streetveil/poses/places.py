"""Finding the place of a standing request from where a photo was taken."""

from streetveil.decide.edits import Edit
from streetveil.decide.hidden_places import MAX_RANGE_M, HiddenPlace, project_hidden_place
from streetveil.decide.threshold import Canvas
from streetveil.geometry.poses import Viewpoint
from streetveil.poses.geodesy import add_offset, distance_m, offset_m

Point = tuple[float, float]


def locate_place(place: HiddenPlace, lon_lat: Point | None, position_m: Point) -> Point | None:
    """How far east and north of a camera a place is; None if only one of them has a longitude."""
    if lon_lat and place.longitude is not None and place.latitude is not None:
        return offset_m(lon_lat, (place.longitude, place.latitude))
    if not lon_lat and place.east_m is not None and place.north_m is not None:
        return place.east_m - position_m[0], place.north_m - position_m[1]
    return None


def find_in_photo(place: HiddenPlace, canvas: Canvas, view: Viewpoint) -> list[Edit] | None:
    """Make the edit that hides a place if it is in view; None if the pose cannot locate it."""
    if is_out_of_reach(place, view.lon_lat):
        return []
    if (offset := locate_place(place, view.lon_lat, view.pose.position_m[:2])) is None:
        return None
    edit = project_hidden_place(place, offset, canvas, view.pose, view.error, view.camera)
    return [edit] if edit else []


def is_out_of_reach(place: HiddenPlace, lon_lat: Point | None, travel_m: float = 0.0) -> bool:
    """Whether a place is surely too far off to show from anywhere within `travel_m` of a camera."""
    if lon_lat is None or place.longitude is None or place.latitude is None:
        return False
    reach_m = MAX_RANGE_M + place.radius_m + travel_m
    return distance_m(lon_lat, (place.longitude, place.latitude)) > reach_m


def move_place(place: HiddenPlace, east_m: float, north_m: float) -> HiddenPlace:
    """Return a place moved by so many metres."""
    if place.longitude is not None and place.latitude is not None:
        longitude, latitude = add_offset((place.longitude, place.latitude), east_m, north_m)
        moved = {"longitude": longitude, "latitude": latitude}
    else:
        moved = {"east_m": (place.east_m or 0) + east_m, "north_m": (place.north_m or 0) + north_m}
    return place.model_copy(update=moved) if east_m or north_m else place
