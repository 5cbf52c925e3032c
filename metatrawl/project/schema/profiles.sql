CREATE TABLE samples (
    sample_id VARCHAR PRIMARY KEY,
    run_id VARCHAR NOT NULL,
    status VARCHAR NOT NULL,
    created_at DOUBLE NOT NULL,
    updated_at DOUBLE NOT NULL,
    profile_file VARCHAR, -- relative to the store; NULL when nothing mapped
    counts_kind VARCHAR NOT NULL, -- raw, filtered (imported) or alleles (imported without counts)
    error_model VARCHAR, -- JSON; applied to raw counts, NULL for the other kinds
    engine VARCHAR NOT NULL,
    settings VARCHAR NOT NULL, -- JSON: the read filters, as far as they are known
    reads_in BIGINT,
    reads_mapped BIGINT,
    reads_filtered BIGINT, -- mapped, but left out by a read filter
    flags VARCHAR[] NOT NULL,
    metatrawl_version VARCHAR NOT NULL
);

CREATE TABLE sample_genomes (
    sample_id VARCHAR NOT NULL,
    genome VARCHAR NOT NULL,
    reference_id VARCHAR NOT NULL,
    genes_id VARCHAR,
    slot INTEGER NOT NULL, -- row group in the sample's file
    digest VARCHAR NOT NULL, -- of the counts and their reference
    positions BIGINT NOT NULL,
    max_depth BIGINT NOT NULL
);

CREATE TABLE genome_stats (
    sample_id VARCHAR NOT NULL,
    genome VARCHAR NOT NULL,
    coverage DOUBLE,
    breadth DOUBLE,
    ber DOUBLE,
    ref_ani DOUBLE,
    coverage_median DOUBLE,
    coverage_std DOUBLE,
    genome_length BIGINT,
    gap_mean DOUBLE,
    gap_std DOUBLE,
    "5x_cov_sites" BIGINT,
    heterogeneity DOUBLE,
    fug DOUBLE,
    reads_mapped BIGINT,
    conANI_reference DOUBLE,
    SNS_count BIGINT,
    SNV_count BIGINT,
    presence VARCHAR,
    genome_taxonomy VARCHAR
);

-- Gene statistics are in the store: a file for each sample, with a part for each genome.
CREATE TABLE gene_stats_parts (
    sample_id VARCHAR NOT NULL,
    genome VARCHAR NOT NULL,
    file VARCHAR NOT NULL, -- relative to the store
    start BIGINT NOT NULL, -- in bytes, as is the size
    size BIGINT NOT NULL,
    digest VARCHAR NOT NULL,
    genes_id VARCHAR, -- the stored genes that give the names and lengths; NULL if the part holds those itself
    genes BIGINT NOT NULL
);

-- Only samples whose linkage was collected have a row.
CREATE TABLE sample_linkage (
    sample_id VARCHAR NOT NULL,
    file VARCHAR NOT NULL -- relative to the store
);

CREATE TABLE sylph_abundance (
    sample_id VARCHAR NOT NULL,
    genome VARCHAR NOT NULL,
    accession VARCHAR,
    abundance DOUBLE -- percent
);
