"""The cameras of COLMAP, against pycolmap, and of OpenSfM, against its published equations."""

import numpy as np
import pycolmap
import pytest
from support import put

from streetveil.poses.colmap import find_models, read_colmap
from streetveil.poses.opensfm import read_opensfm

MODELS = [name for name in pycolmap.CameraModelId.__members__ if name != "INVALID"]
RAYS = np.random.default_rng(0).uniform((-0.6, -0.45, 1), (0.6, 0.45, 1), (200, 3))


@pytest.mark.parametrize("write", ["write_text", "write_binary"])
@pytest.mark.parametrize("model", MODELS)
def test_colmap_projects_as_we_do(tmp_path, model, write):
    camera = pycolmap.Camera.create_from_model_name(1, model, 700.0, 1024, 768)
    values, extra = camera.params.copy(), camera.extra_params_idxs()
    values[camera.focal_length_idxs()[1:]] += 30
    values[extra] += np.random.default_rng(1).uniform(0.01, 0.05, len(extra))
    camera.params, scene = values, pycolmap.Reconstruction()
    scene.add_camera_with_trivial_rig(camera)
    pose = pycolmap.Rigid3d(pycolmap.Rotation3d(np.array([0.1, 0.2, 0.3])), np.array([1.0, 2, 3]))
    scene.add_image_with_trivial_frame(pycolmap.Image("a b.jpg", camera_id=1, image_id=1), pose)
    (tmp_path / "sparse/0").mkdir(parents=True)
    getattr(scene, write)(tmp_path / "sparse/0")

    ((shot,),) = (read_colmap(folder).shots for folder in find_models(tmp_path))
    assert shot.name == "a b.jpg"
    assert shot.rotation.inv().apply(-shot.translation) == pytest.approx(
        scene.image(1).projection_center()
    )
    assert_projects(shot.lens, camera.img_from_cam(RAYS))


def assert_projects(lens, wanted_xy):
    assert np.abs(lens.pixels_from_rays(RAYS) - wanted_xy).max() < 0.01
    units = RAYS / np.linalg.norm(RAYS, axis=1, keepdims=True)
    assert np.abs(lens.rays_from_pixels(wanted_xy) - units).max() < 1e-4


@pytest.mark.parametrize("model", ["dual", "fisheye62", "fisheye624"])
def test_opensfm_projects_as_we_do(tmp_path, model):
    terms = {"k1": -0.05, "k2": 0.02}
    terms |= {"k3": 0.01, "k6": 0.03, "p1": 0.01, "p2": -0.02} if model != "dual" else {}
    terms |= {"s0": 0.01, "s1": 0.02, "s2": -0.03, "s3": 0.04} if model == "fisheye624" else {}
    k1, k2, k3, k6, p1, p2, s0, s1, s2, s3 = (
        terms.get(name, 0) for name in ("k1", "k2", "k3", "k6", "p1", "p2", "s0", "s1", "s2", "s3")
    )
    tan, pinhole_share = np.hypot(*RAYS.T[:2]), 0.3 * (model == "dual")
    x, y = RAYS.T[:2] * (pinhole_share + (1 - pinhole_share) * np.arctan(tan) / tan)
    r2 = x**2 + y**2
    radial = 1 + k1 * r2 + k2 * r2**2 + k3 * r2**3 + k6 * r2**6
    across = x * radial + 2 * p1 * x * y + p2 * (r2 + 2 * x**2) + s0 * r2 + s1 * r2**2
    down = y * radial + 2 * p2 * x * y + p1 * (r2 + 2 * y**2) + s2 * r2 + s3 * r2**2

    focal = (
        {"focal": 0.5, "transition": 0.3} if model == "dual" else {"focal_x": 0.5, "focal_y": 0.5}
    )
    camera = {"projection_type": model, "width": 1000, "height": 800, **focal, **terms}
    shot = {"rotation": [0, 0, 0], "translation": [0, 0, 0], "camera": "c"}
    (read,) = read_opensfm(
        put(tmp_path / "r.json", ""), [{"cameras": {"c": camera}, "shots": {"a": shot}}]
    )
    assert_projects(read.shots[0].lens, 500 * np.column_stack([across, down]) + (500, 400))
