-- One row per sample to profile, whatever its source. Times are seconds since the epoch.
CREATE TABLE sra_runs (
    run_id VARCHAR PRIMARY KEY,
    status VARCHAR NOT NULL, -- added, complete, failed, held, skipped, unavailable or deleted
    added_at DOUBLE NOT NULL,
    updated_at DOUBLE NOT NULL,
    deleted_at DOUBLE,
    reason VARCHAR,
    advice VARCHAR, -- what to do about the reason
    include_held BOOLEAN NOT NULL DEFAULT false, -- profile amplicon and RNA runs too
    inputs_changed_at DOUBLE NOT NULL DEFAULT 0 -- a profile older than this was made from other reads
);

-- What a sample is made of: runs, FASTQ files, one alignment file or one assembly.
-- A sample with no row is the run of its name.
CREATE TABLE sample_inputs (
    sample_id VARCHAR NOT NULL,
    run_accession VARCHAR,
    platform VARCHAR, -- 'assembly' if read_1 is an isolate's FASTA file
    strategy VARCHAR,
    library_source VARCHAR,
    read_1 VARCHAR,
    read_2 VARCHAR,
    alignment VARCHAR,
    sizes BIGINT[], -- of the files, when they were registered
    checksums BIGINT[] DEFAULT [] -- CRC-32 of each file's first and last 16 KiB, likewise
);

-- The columns of run tables and of ENA's reports, under their own headings. Empty cells have no row.
CREATE TABLE archive_metadata (
    sample_id VARCHAR NOT NULL,
    run_accession VARCHAR NOT NULL,
    key VARCHAR NOT NULL,
    value VARCHAR NOT NULL
);
