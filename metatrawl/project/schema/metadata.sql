-- What the user says about samples, as text. Empty cells have no row. A sample need not be registered yet.
CREATE TABLE sample_metadata (
    sample_id VARCHAR NOT NULL,
    key VARCHAR NOT NULL,
    value VARCHAR NOT NULL,
    place INTEGER NOT NULL -- of the column in its table
);
