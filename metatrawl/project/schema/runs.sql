-- One row per sample to profile, whatever its source. Times are seconds since the epoch.
CREATE TABLE sra_runs (
    run_id VARCHAR PRIMARY KEY,
    status VARCHAR NOT NULL, -- added, complete, failed, skipped or deleted
    added_at DOUBLE NOT NULL,
    updated_at DOUBLE NOT NULL,
    deleted_at DOUBLE,
    reason VARCHAR
);
