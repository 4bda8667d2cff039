"""The largest inputs that skyseek accepts. All lie well above real use, and the docs list them."""

PHOTO_PIXELS = 250_000_000  # JPEG, PNG and the like are decoded whole.
RASTER_PIXELS = 10**12  # TIFF, JPEG 2000 and the like are read a window at a time.
BLOCK_BYTES = 2 * 2**30  # One strip or tile of a raster, which GDAL decodes into memory.
SEQUENTIAL_BYTES = 8 * 2**30  # A raster that cannot be read by window is decoded into a temporary file.
VRT_BYTES = 256 * 2**20
VRT_DEPTH = 8
VRT_REPEATS = 10  # Reads of a source for each reference to one in the XML, which nesting can multiply.
STAC_ITEMS = 100_000
STAC_DOCUMENT_BYTES = 64 * 2**20
UPLOAD_PIXELS = 64_000_000
UPLOAD_BYTES = 32 * 2**20
TEXT_CHARACTERS = 2_000
ANNOTATION_BYTES = 2**30
