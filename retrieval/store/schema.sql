-- The catalog at format 1. Later formats add to it in migrations.py, so this file never changes.

CREATE TABLE meta (key TEXT PRIMARY KEY, value TEXT NOT NULL) WITHOUT ROWID;

CREATE TABLE files (
    id INTEGER PRIMARY KEY,
    path TEXT NOT NULL UNIQUE,
    stamp TEXT,         -- Size and modification time of the indexed version.
    digest TEXT,        -- Its SHA-256, unless it is very large.
    tiling TEXT,        -- JSON: the tile sides in pixels, where 0 is the whole image.
    progress TEXT,      -- JSON: how much of a newer version is encoded.
    width INTEGER,
    height INTEGER,
    metres REAL,        -- Ground size of a pixel.
    bounds TEXT,        -- JSON: west, south, east, north.
    acquired TEXT,
    split TEXT,
    regions TEXT        -- What its regions were made from; NULL if it has none yet.
);

CREATE TABLE items (
    id INTEGER PRIMARY KEY,
    target TEXT NOT NULL,                   -- images, captions or regions
    file INTEGER REFERENCES files (id),     -- NULL for a built-in description.
    x0 INTEGER, y0 INTEGER, x1 INTEGER, y1 INTEGER,     -- NULL for the whole image.
    west REAL, south REAL, east REAL, north REAL,
    corners BLOB,                           -- Four longitude and latitude pairs, little-endian float64.
    time REAL,                              -- Seconds into a video.
    since REAL, until REAL,                 -- When a region was first and last seen.
    caption TEXT,
    label TEXT,
    confidence REAL
);
CREATE INDEX items_of_file ON items (target, file, y0 + y1);

-- Deleted items whose vectors are still in a segment.
CREATE TABLE deleted (target TEXT, id INTEGER, PRIMARY KEY (target, id)) WITHOUT ROWID;
CREATE TRIGGER mask_vector AFTER DELETE ON items BEGIN INSERT INTO deleted VALUES (old.target, old.id); END;

CREATE TABLE segments (
    name TEXT PRIMARY KEY,
    target TEXT NOT NULL,
    rows INTEGER NOT NULL,
    first_id INTEGER NOT NULL,
    last_id INTEGER NOT NULL,
    checksum TEXT NOT NULL,
    faiss TEXT          -- JSON: name, checksum and settings of the index derived from it.
);

CREATE TABLE skipped (path TEXT PRIMARY KEY, reason TEXT NOT NULL) WITHOUT ROWID;
