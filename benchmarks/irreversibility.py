"""Three attacks on each style, and on a Gaussian blur as the control.

The attacker knows the method, the box and a gallery that holds the very photo, but not the key.
"""

import cv2
import numpy as np

from benchmarks.common import labelled_photos, print_table
from streetveil.media.raster import Raster
from streetveil.redact.paint import make_brush, plan_fills
from streetveil.regions import Region

WIDTHS_PX = (8, 16, 64, 340)
STYLES = ("gaussian", "means", "mosaic", "soft", "solid")
GALLERY, VIEWS, MARGIN_PX = 100, 6, 24
SENSOR_NOISE_LEVELS = 2.0
PUBLISHER_KEY, ATTACKER_KEY = b"p" * 32, b"a" * 32


def gallery():
    """The widest face of each photo, widest first."""
    faces = []
    for _, rgb, xyxy in labelled_photos("faces"):
        if len(xyxy):
            x0, y0, x1, y1 = xyxy[np.argmax(xyxy[:, 2] - xyxy[:, 0])].clip(0).astype(int)
            faces.append(rgb[y0:y1, x0:x1].copy())
    return sorted(faces, key=lambda face: -face.shape[1])[:GALLERY]


def blur_spectrum(shape):
    """A blur of a twelfth of the width: stronger than it takes to fool the eye."""
    down, across = np.meshgrid(np.fft.fftfreq(shape[0]), np.fft.fftfreq(shape[1]), indexing="ij")
    return np.exp(-2 * (np.pi * shape[1] / 2 / 12) ** 2 * (down**2 + across**2))[..., None]


def filtered(picture, spectrum_of):
    """Filter with mirrored borders."""
    height, width = picture.shape[:2]
    mirrored = np.pad(picture.astype(np.float32), ((0, height), (0, width), (0, 0)), "symmetric")
    spectrum = spectrum_of(mirrored.shape)[:, : width + 1].astype(np.float32)
    return np.fft.irfft2(np.fft.rfft2(mirrored, axes=(0, 1)) * spectrum, axes=(0, 1))[
        :height, :width
    ]


def redacted(face, style, key, identity):
    if style == "gaussian":
        return filtered(face, blur_spectrum).round().clip(0, 255)
    # All faces are on one background, so that only the face itself can tell them apart.
    height, width = face.shape[:2]
    padded = np.pad(face, ((MARGIN_PX,) * 2, (MARGIN_PX,) * 2, (0, 0)), constant_values=110)
    raster, rect = Raster.of(padded), (MARGIN_PX, MARGIN_PX, MARGIN_PX + width, MARGIN_PX + height)
    regions = [Region(rect, "face", "detected", identity, rect)]
    raster.fill(plan_fills(raster, regions, make_brush(style, key, regions), wraps=False))
    return raster.crop(rect).samples.astype(np.float32)


def wiener(picture, noise):
    return filtered(
        picture, lambda shape: blur_spectrum(shape) / (blur_spectrum(shape) ** 2 + noise)
    )


def likeness(estimate, face):
    """The correlation of brightness with the original: 1 is the face, and 0 nothing of it."""
    one, other = (picture.mean(2) - picture.mean() for picture in (estimate, face))
    return float((one * other).sum() / (np.sqrt((one**2).sum() * (other**2).sum()) + 1e-3))


def best_likeness(pictures, faces):
    """With the attacker's best setting of the filter, or none."""
    tries = [pictures, *([wiener(one, noise) for one in pictures] for noise in (1e-5, 1e-3))]
    return [
        np.mean([likeness(one, face) for one, face in zip(estimates, faces, strict=True)])
        for estimates in tries
    ]


def identified(published, candidates):
    """The share of faces whose nearest candidate is their own, by the better of two distances."""
    shares = []
    for describe in (
        lambda one: cv2.resize(one, (8, 8), interpolation=cv2.INTER_AREA).ravel(),
        lambda one: one.mean((0, 1)) / 17,
    ):
        ours, theirs = (
            np.array([describe(np.float32(one)) for one in side])
            for side in (published, candidates)
        )
        distance = ((ours[:, None] - theirs) ** 2).sum(2).round(1)
        nearest = distance == distance.min(1, keepdims=True)
        shares.append((nearest.diagonal() / nearest.sum(1)).mean())
    return max(shares)


def attack(faces, style, rng):
    def view(face):
        return (
            (face * rng.uniform(0.97, 1.03) + rng.normal(0, SENSOR_NOISE_LEVELS, face.shape))
            .clip(0, 255)
            .astype(np.uint8)
        )

    exact = [redacted(face, style, PUBLISHER_KEY, str(at)) for at, face in enumerate(faces)]
    some = faces[:25]
    averaged = [
        np.mean([redacted(view(face), style, PUBLISHER_KEY, str(at)) for _ in range(VIEWS)], 0)
        for at, face in enumerate(some)
    ]
    candidates = [redacted(face, style, ATTACKER_KEY, "guess") for face in faces]
    # Another photo of the same face differs at least in exposure and white balance.
    relit = (
        (face * np.exp(rng.normal(0, 0.15) + rng.normal(0, 0.05, 3))).clip(0, 255) for face in faces
    )
    others = [redacted(face.astype(np.uint8), style, ATTACKER_KEY, "guess") for face in relit]
    plain, *sharpened = best_likeness(exact[:25], some)
    return [
        f"{plain:.2f}",
        f"{max(sharpened):.2f}",
        f"{max(best_likeness(averaged, some)):.2f}",
        f"{identified(exact, candidates):.0%}",
        f"{identified(exact, others):.0%}",
    ]


def main():
    originals, rng, rows = gallery(), np.random.default_rng(0), []
    print(
        f"{len(originals)} faces, {originals[-1].shape[1]} to {originals[0].shape[1]} px wide"
        " before resizing\n"
    )
    for style in STYLES:
        for width in WIDTHS_PX:
            faces = [
                cv2.resize(face, (width, width * 5 // 4), interpolation=cv2.INTER_AREA)
                for face in originals
            ]
            rows.append([style, width, *attack(faces, style, rng)])
    print_table(
        [
            "Style",
            "Width, px",
            "As published",
            "Deconvolved",
            "Six views",
            "Same photo",
            "Other light",
        ],
        rows,
    )


if __name__ == "__main__":
    main()
