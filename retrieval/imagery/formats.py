"""The file formats that skyseek reads, and the ones that it recognises but cannot read."""

import os
import re
from dataclasses import dataclass

HEADER_BYTES = 1024
"""As many as GDAL looks at to choose a driver."""


@dataclass(frozen=True)
class Format:
    suffixes: str
    signature: bytes
    """A regular expression for the start of the file. Without one, the suffix decides."""
    pillow: str | None = None
    gdal: str | None = None
    is_self_contained: bool = True
    """False if the file makes sense only with other local files, which an upload or a URL must not reach."""


VRT = Format(".vrt", rb"[^\0]*<VRTDataset", gdal="VRT", is_self_contained=False)

# The first match wins. Pillow would clip a 16-bit PNG or PNM, so those have rows without it.
FORMATS = (
    VRT,
    Format(".jpg .jpeg .jpe .jfif .mpo", rb"\xff\xd8\xff", "JPEG", "JPEG"),
    Format(".png", rb"\x89PNG.{20}\x10", gdal="PNG"),
    Format(".png .apng", rb"\x89PNG", "PNG", "PNG"),
    Format(".tif .tiff .gtif .gtiff .geotiff .btf", rb"II[*+]\0|MM\0[*+]", gdal="GTiff"),
    Format(".jp2 .j2k .j2c .jpc .jpf .jpx", rb"\0\0\0\x0cjP  |\xffO\xffQ", gdal="JP2OpenJPEG"),
    Format(".webp", rb"RIFF....WEBP", "WEBP", "WEBP"),
    Format(".avif", rb"....ftyp(?:....){0,8}avi[fs]", "AVIF"),
    Format(".bmp .dib", rb"BM", "BMP", "BMP"),
    Format(".gif", rb"GIF8[79]a", "GIF", "GIF"),
    Format(".pgm .ppm", rb"P[56](?:(?:\s|#[^\n]*\n)+\d+){2}\s+(?:\d{4,5}|[3-9]\d\d)\s", gdal="PNM"),
    Format(".pbm .pgm .ppm .pnm", rb"P[1-6]\s", "PPM", "PNM"),
    Format(".psd", rb"8BPS", "PSD"),
    Format(".qoi", rb"qoif", "QOI"),
    Format(".pcx", rb"\n[\0-\x05]\x01", "PCX"),
    Format(".sgi", rb"\x01\xda", "SGI"),
    Format(".img", rb"EHFA_HEADER_TAG", gdal="HFA"),
    Format(".ntf .nitf .nsf", rb"NITF|NSIF", gdal="NITF"),
    Format(".gpkg", rb"SQLite format 3\0.{52}GP", gdal="GPKG", is_self_contained=False),
    # These two are read as the sources of a VRT.
    Format("", rb"CDF[\x01\x02]|\x89HDF", gdal="netCDF", is_self_contained=False),
    Format("", rb"(?i:ncols)\s", gdal="AAIGrid"),
    Format(".tga", b"", "TGA"),
)
RAW_SUFFIXES = frozenset({".bil", ".bip", ".bsq"})
"""Pixels with no header of their own, which an ENVI or ESRI .hdr file describes."""

IMAGE_SUFFIXES = RAW_SUFFIXES | {suffix for format in FORMATS for suffix in format.suffixes.split()}
PILLOW_FORMATS = tuple(format.pillow for format in FORMATS if format.pillow)

_VIDEO_SUFFIXES = (
    ".mp4 .m4v .f4v .mov .qt .3gp .3g2 .mkv .webm .avi .divx .ts .mts .m2ts .m2t .mpg .mpeg .m2v .vob "
    ".flv .y4m .ivf .wmv .asf .mxf .ogv .dv .dav .h264 .264 .h265 .265 .hevc .mjpeg .mjpg"
)
VIDEO_SUFFIXES = frozenset(_VIDEO_SUFFIXES.split())

_UNSUPPORTED = {
    ".heic .heif .hif": "HEIC is not supported: convert it to JPEG",
    ".jxl .jxr .exr": "this format is not supported: convert it to JPEG, PNG or TIFF",
    ".dng .cr2 .cr3 .nef .arw .orf .raf .rw2 .iiq": "camera raw files are not supported: export it as JPEG or TIFF",
    ".nc .nc4 .hdf .hdf4 .h5 .hdf5 .he5 .grib .grib2 .grb .grb2": (
        "this format holds variables and not one image: save the bands to show as a GeoTIFF with gdal_translate"
    ),
    ".ecw .sid .pix .kea .ers .mrf .mbtiles .pmtiles .kmz .fits": (
        "this format is not supported: convert it to GeoTIFF with gdal_translate"
    ),
    ".zip .tar .tgz .gz .bz2 .xz .7z .rar": "archives are not opened: extract it if it holds imagery",
    ".m3u8 .mpd": "playlists are not followed: index the video files themselves",
}
UNSUPPORTED = {suffix: reason for suffixes, reason in _UNSUPPORTED.items() for suffix in suffixes.split()}
"""Why a file with each of these suffixes is not indexed, although it may hold imagery."""

_SIGNATURES = [(re.compile(format.signature, re.S), format) for format in FORMATS if format.signature]
_BY_SUFFIX = {format.suffixes: format for format in FORMATS if not format.signature}


def suffix_of(path: str) -> str:
    return path[path.rfind(".") :].lower()


def world_suffixes(suffix: str) -> tuple[str, ...]:
    """The suffixes that an image's world file may have: .tfw, .tifw and .wld for .tif."""
    return f"{suffix[:2]}{suffix[-1:]}w", f"{suffix}w", ".wld"


def is_video(path: str) -> bool:
    return suffix_of(path) in VIDEO_SUFFIXES


def identify(header: bytes, path: str = "") -> Format | None:
    """The format of a file that starts with `header`. The suffix counts only for formats that have no signature."""
    for signature, format in _SIGNATURES:
        if signature.match(header):
            return format
    return _BY_SUFFIX.get(suffix_of(path))


def raw_format(path: str) -> Format | None:
    """The format of a local file of bare pixels, according to the .hdr file beside it."""
    for stem in (os.path.splitext(path)[0], path):
        for name in (f"{stem}.hdr", f"{stem}.HDR"):
            if os.path.isfile(name):
                with open(name, "rb") as file:
                    return Format("", b"", gdal="ENVI" if file.read(4) == b"ENVI" else "EHdr", is_self_contained=False)
    return None
