"""The largest inputs that skyseek accepts. All lie well above real use; docs/datasets.md lists them."""

PHOTO_PIXELS = 250_000_000  # JPEG, PNG and WebP are decoded whole.
RASTER_PIXELS = 10**12  # GDAL formats are read by window.
UPLOAD_PIXELS = 64_000_000
UPLOAD_BYTES = 32 * 2**20
TEXT_CHARACTERS = 2_000
ANNOTATION_BYTES = 2**30
